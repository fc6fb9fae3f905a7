//! From source text to an expression that is ready to evaluate.

use std::sync::Arc;
use std::thread;

use cel::IdedExpr;
use cel::common::ast::{Expr, operators};

use super::check::{self, Declaration, Facts, MAX_DEPTH};
use super::error::CompileError;
use super::shape::Shape;
use super::{library, rewrite, syntax};
use admission_gateway_backends::Reused;

/// The API server's limit, in characters.
pub const MAX_LENGTH: usize = 100_000;

/// Enough for the deepest expression on the deepest object. Untouched pages cost nothing.
pub const BIG_STACK: usize = 32 << 20;

/// An expression that has been checked and is ready to evaluate.
pub struct Expression {
    pub(super) tree: IdedExpr,
    pub(super) facts: Facts,
    /// The literal regular expressions, which the tree refers to by index.
    pub(super) patterns: Vec<library::Pattern>,
}

/// The name under which the value of `variables.NAME` is declared and given.
pub fn computed_name(name: &str) -> String {
    format!("variables.{name}")
}

/// Makes each `variables.NAME` a variable of its own, so that it can fail by itself.
fn name_computed(tree: &mut IdedExpr, depth: u16) {
    match &tree.expr {
        Expr::Select(select) if matches!(&select.operand.expr, Expr::Ident(root) if root == "variables") =>
        {
            let variable = syntax::ident(&computed_name(&select.field));
            // `has()` of a variable is true, unless evaluating it fails.
            *tree = match select.test {
                true => syntax::bind("@tested", variable, syntax::boolean(true)),
                false => variable,
            };
        }
        Expr::Call(call)
            if call.func_name == operators::OPT_SELECT
                && let [root, field] = &*call.args
                && matches!(&root.expr, Expr::Ident(root) if root == "variables")
                && let Some(name) = syntax::string_literal(field) =>
        {
            *tree = syntax::call("optional.of", [syntax::ident(&computed_name(name))]);
        }
        // A macro may use the name for a variable of its own.
        Expr::Comprehension(fold) if fold.iter_var == "variables" => {}
        _ if depth > MAX_DEPTH => {}
        _ => syntax::children(tree)
            .into_iter()
            .for_each(|child| name_computed(child, depth + 1)),
    }
}

/// A chain such as `a.b.c` is a tree as deep as it is long, built before its depth is checked. So
/// the tree is made and used on a stack that is large enough for that.
fn with_tree<T: Send>(
    source: &str,
    then: impl FnOnce(IdedExpr) -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    if source.chars().count() > MAX_LENGTH {
        return Err(CompileError::invalid(format!(
            "the expression is longer than {MAX_LENGTH} characters"
        )));
    }
    let result = on_own_stack(BIG_STACK + source.len() * 4096, || {
        let parser = library::get()?.env.parser().max_recursion_depth(MAX_DEPTH);
        then(parser.parse(source)?)
    });
    result.ok_or_else(|| CompileError::invalid("the expression could not be compiled"))?
}

impl Expression {
    /// Refuses whatever could not be evaluated with these variables to a value of this shape.
    pub fn compile(
        source: &str,
        variables: &[(&str, Declaration)],
        result: Shape,
    ) -> Result<Arc<Self>, CompileError> {
        static COMPILED: Reused<Expression> = Reused::new();
        let compile = |mut tree| {
            name_computed(&mut tree, 0);
            Ok(Self {
                facts: check::check(&tree, variables, result)?,
                patterns: rewrite::rewrite(&mut tree)?,
                tree,
            })
        };
        let inputs = format!("{:?}", (source, variables, result));
        COMPILED.get_or_compile(&inputs, || with_tree(source, compile))
    }

    /// The literal regular expressions in the source, none of them compiled.
    pub fn patterns_in(source: &str) -> Vec<String> {
        fn collect(tree: &mut IdedExpr, found: &mut Vec<String>) {
            if let Expr::Call(call) = &tree.expr
                && matches!(call.func_name.as_str(), "matches" | "find" | "findAll")
            {
                let pattern = call.args.get(usize::from(call.target.is_none()));
                found.extend(pattern.and_then(syntax::string_literal).map(String::from));
            }
            syntax::children(tree)
                .into_iter()
                .for_each(|child| collect(child, found));
        }
        let mut found = Vec::new();
        if !source.contains("matches") && !source.contains("find") {
            return found;
        }
        with_tree(source, |mut tree| {
            collect(&mut tree, &mut found);
            Ok(())
        })
        .ok();
        found
    }

    /// Whether the expression names this variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.facts.variables.contains(variable)
    }
}

/// Waits for `work` on a new thread. Returns `None` if it panicked or no thread could start.
pub fn on_own_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("cel".into()).stack_size(bytes);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}
