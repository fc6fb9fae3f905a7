//! Finds mistakes at load. The evaluator has no type checker, and would find them on a request.

use std::collections::BTreeSet;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
};

use super::{
    error::{CompileError, Kind},
    library::{self, Library},
    shape::Shape,
    syntax::{dotted_name, string_literal},
};

/// The API server's limit on nesting.
pub(super) const MAX_DEPTH: u16 = 250;

/// What a variable's name stands for.
#[derive(Debug)]
pub enum Declaration {
    /// The gateway has a value for it.
    Given(Shape),
    /// The API server knows the name and the gateway has no value for it. The text says so.
    ApiServerOnly(&'static str),
}

/// What evaluation needs to know about an expression.
#[derive(Default)]
pub(super) struct Facts {
    /// The names of the variables that it reads.
    pub(super) variables: BTreeSet<String>,
    pub(super) depth: usize,
    /// Field names and string literals: the only keys that an error may quote.
    pub(super) literal_keys: BTreeSet<String>,
}

pub(super) fn check(
    expression: &IdedExpr,
    variables: &[(&str, Declaration)],
    result: Shape,
) -> Result<Facts, CompileError> {
    let mut checker = Checker {
        library: library::get()?,
        variables,
        facts: Facts::default(),
        locals: Vec::new(),
        depth: 0,
        api_server_only: None,
    };
    let shape = checker.visit(expression)?;
    expect(shape, result, "the expression")?;
    match checker.api_server_only {
        Some(reason) => Err(CompileError::new(Kind::ApiServerOnly, reason)),
        None => Ok(checker.facts),
    }
}

struct Checker<'a> {
    library: &'static Library,
    variables: &'a [(&'a str, Declaration)],
    facts: Facts,
    locals: Vec<(&'a str, Shape)>,
    depth: usize,
    /// Held back until the end, since a plain mistake elsewhere would fail there too.
    api_server_only: Option<String>,
}

type Checked = Result<Shape, CompileError>;

impl<'a> Checker<'a> {
    fn visit(&mut self, expression: &'a IdedExpr) -> Checked {
        self.depth += 1;
        self.facts.depth = self.facts.depth.max(self.depth);
        if self.depth > usize::from(MAX_DEPTH) {
            return invalid(format!(
                "the expression is nested more than {MAX_DEPTH} levels deep"
            ));
        }
        let shape = match &expression.expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(_)
                if dotted_name(expression).is_some_and(|name| self.library.is_type(&name)) =>
            {
                Shape::Unknown
            }
            Expr::Select(select) => {
                let field = self.field(&select.operand, &select.field)?;
                if select.test { Shape::Bool } else { field }
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(fold) => self.comprehension(fold)?,
            Expr::List(list) => self.visit_all(&list.elements).map(|_| Shape::List)?,
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit_all([&entry.key, &entry.value])?;
                    }
                }
                Shape::Map
            }
            Expr::Struct(message) if message.type_name.starts_with("google.protobuf.") => {
                self.leave_to_api_server(&message.type_name)
            }
            Expr::Struct(message) => {
                return invalid(format!("unknown type `{}`", message.type_name));
            }
            Expr::Unspecified => return invalid("the expression is incomplete".to_owned()),
        };
        self.depth -= 1;
        Ok(shape)
    }

    fn visit_all(
        &mut self,
        all: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Vec<Shape>, CompileError> {
        all.into_iter().map(|each| self.visit(each)).collect()
    }

    fn literal(&mut self, literal: &LiteralValue) -> Shape {
        match literal {
            LiteralValue::Boolean(_) => Shape::Bool,
            LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_) => Shape::Number,
            LiteralValue::String(text) => {
                self.facts.literal_keys.insert(text.inner().to_owned());
                Shape::Text
            }
            LiteralValue::Bytes(_) | LiteralValue::Null => Shape::Unknown,
        }
    }

    fn variable(&mut self, name: &str) -> Checked {
        if let Some((_, shape)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return Ok(*shape);
        }
        let name = name.trim_start_matches('.');
        match self.variables.iter().find(|(known, _)| *known == name) {
            Some((_, Declaration::Given(shape))) => {
                self.facts.variables.insert(name.to_owned());
                return Ok(*shape);
            }
            Some((_, Declaration::ApiServerOnly(reason))) => {
                self.api_server_only.get_or_insert((*reason).to_owned());
            }
            None if self.library.is_type(name) => {}
            None => {
                let given =
                    (self.variables.iter()).filter(|v| matches!(v.1, Declaration::Given(_)));
                return unknown("variable", name, given.map(|(known, _)| *known));
            }
        }
        Ok(Shape::Unknown)
    }

    fn field(&mut self, parent: &'a IdedExpr, name: &str) -> Checked {
        self.facts.literal_keys.insert(name.to_owned());
        match self.visit(parent)? {
            Shape::Record(fields) => match fields.iter().find(|(field, _)| *field == name) {
                Some((_, shape)) => Ok(*shape),
                None => unknown(
                    "request field",
                    name,
                    fields.iter().map(|(field, _)| *field),
                ),
            },
            Shape::Unknown | Shape::Map => Ok(Shape::Unknown),
            other => invalid(format!("a {} has no field `{name}`", other.name())),
        }
    }

    fn comprehension(&mut self, fold: &'a ComprehensionExpr) -> Checked {
        let range = self.visit(&fold.iter_range)?;
        if !range.fits(Shape::Map) {
            expect(range, Shape::List, "what a macro loops over")?;
        }
        let accumulator = self.visit(&fold.accu_init)?;
        self.locals.push((&fold.accu_var, accumulator));
        self.locals.push((&fold.iter_var, Shape::Unknown));
        self.visit_all([&fold.loop_cond, &fold.loop_step])?;
        self.locals.pop();
        let result = self.visit(&fold.result);
        self.locals.pop();
        result
    }

    fn call(&mut self, call: &'a CallExpr) -> Checked {
        let name = call.func_name.as_str();
        if let (op::OPT_SELECT, [parent, field]) = (name, call.args.as_slice()) {
            self.field(parent, string_literal(field).unwrap_or_default())?;
            return Ok(Shape::Unknown);
        }
        let namespace = call.target.as_deref().and_then(dotted_name);
        let qualified = namespace.map(|namespace| format!("{namespace}.{name}"));
        let (name, target) = match &qualified {
            Some(qualified) if self.library.is_namespaced(qualified) => (qualified.as_str(), None),
            _ => (name, call.target.as_deref()),
        };
        let arguments = self.visit_all(target.into_iter().chain(&call.args))?;
        if let Some(result) = operator(name, &arguments) {
            return result;
        }
        // These methods belong to values that only something already left to the API server yields.
        let continues =
            self.api_server_only.is_some() && library::API_SERVER_METHODS.contains(&name);
        if continues || library::is_api_server_only(name) {
            return Ok(self.leave_to_api_server(name));
        }
        let Some(signatures) = self.library.signatures(name) else {
            return unknown("function", name, self.library.names());
        };
        let is_method = target.is_some();
        let mut fitting = signatures
            .iter()
            .filter(|each| each.accepts(is_method, &arguments));
        let Some(first) = fitting.next() else {
            let forms: Vec<_> = signatures
                .iter()
                .filter_map(|each| each.form(name))
                .collect();
            return invalid(format!(
                "wrong arguments for `{name}`; use {}",
                forms.join(" or ")
            ));
        };
        if let [only] = call.args.as_slice()
            && !is_method
        {
            library::check_literal(name, only)?;
        }
        let agreed = fitting.all(|other| other.result == first.result);
        Ok(if agreed { first.result } else { Shape::Unknown })
    }

    fn leave_to_api_server(&mut self, name: &str) -> Shape {
        let reason = || format!("only the API server can evaluate `{name}`");
        self.api_server_only.get_or_insert_with(reason);
        Shape::Unknown
    }
}

/// The result of an operator, or `None` for any other function.
fn operator(name: &str, operands: &[Shape]) -> Option<Checked> {
    let symbol = name.trim_matches(['_', '@']);
    let operand = |shape, wanted| expect(shape, wanted, &format!("an operand of `{symbol}`"));
    Some(match (name, operands) {
        (op::LOGICAL_AND | op::LOGICAL_OR, &[left, right]) => {
            operand(left, Shape::Bool).and(operand(right, Shape::Bool))
        }
        (op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE, &[only]) => operand(only, Shape::Bool),
        (op::CONDITIONAL, &[test, yes, no]) => expect(test, Shape::Bool, "a test")
            .map(|_| if yes == no { yes } else { Shape::Unknown }),
        (
            op::EQUALS
            | op::NOT_EQUALS
            | op::LESS
            | op::LESS_EQUALS
            | op::GREATER
            | op::GREATER_EQUALS,
            &[left, right],
        ) => operand(right, left).map(|_| Shape::Bool),
        (op::IN, &[_, Shape::Map]) => Ok(Shape::Bool),
        (op::IN, &[_, container]) => operand(container, Shape::List).map(|_| Shape::Bool),
        (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, &[left, right]) => {
            operand(right, left)
        }
        (op::NEGATE, &[only]) => Ok(only),
        (op::INDEX | op::OPT_INDEX, &[Shape::Record(_), _]) => {
            invalid("`request` and its parts take `.field`, not `[...]`".to_owned())
        }
        (op::INDEX | op::OPT_INDEX, _) => Ok(Shape::Unknown),
        _ => return None,
    })
}

fn expect(found: Shape, wanted: Shape, what: &str) -> Checked {
    if found.fits(wanted) {
        return Ok(wanted);
    }
    invalid(format!(
        "{what} must be of type {}, not {}",
        wanted.name(),
        found.name()
    ))
}

fn unknown<'k>(kind: &str, name: &str, known: impl IntoIterator<Item = &'k str>) -> Checked {
    if library::KYVERNO.contains(&name) && kind != "request field" {
        let message =
            format!("`{name}` is from one of Kyverno's own CEL libraries, which the gateway lacks");
        return Err(CompileError::new(Kind::UnknownFunction, message));
    }
    let distance = |known: &str| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
    let nearest = known.into_iter().min_by_key(|known| distance(known));
    let message = format!("unknown {kind} `{name}`");
    match nearest.filter(|known| distance(known) <= name.len().div_ceil(4).min(2)) {
        Some(nearest) => invalid(format!("{message}; did you mean `{nearest}`?")),
        None if kind == "function" => Err(CompileError::new(Kind::UnknownFunction, message)),
        None => invalid(message),
    }
}

fn invalid(message: String) -> Checked {
    Err(CompileError::invalid(message))
}
