//! Changes to a checked expression that add checkpoints, costs and Kubernetes' semantics.

use std::mem::take;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, operators as op},
};

use super::{
    error::CompileError,
    library::{self, Pattern, comprehensions, hooks, operators},
    syntax::{
        ACCUMULATOR, bind, boolean, call, children, dotted_name, ident, string_literal, wrap,
    },
};

/// Followed by an index, this names a regular expression compiled at load.
pub(super) const PATTERN_PREFIX: &str = "@pattern";

/// Returns the literal regular expressions, which the expression now refers to by index.
pub(super) fn rewrite(expression: &mut IdedExpr) -> Result<Vec<Pattern>, CompileError> {
    let mut patterns = Vec::new();
    visit(expression, &mut patterns)?;
    Ok(patterns)
}

fn visit(expression: &mut IdedExpr, patterns: &mut Vec<Pattern>) -> Result<(), CompileError> {
    let library = library::get()?;
    if dotted_name(expression).is_some_and(|name| library.is_type(&name)) {
        return Ok(());
    }
    for child in children(expression) {
        visit(child, patterns)?;
    }
    match &mut expression.expr {
        Expr::Comprehension(fold) => {
            // `all` and `exists` stop early, and give the same in any order.
            match is_literal(&fold.loop_cond) {
                true => wrap(&mut fold.iter_range, comprehensions::IN_ORDER),
                false => measure(&mut fold.iter_range),
            }
            measure(&mut fold.accu_init);
            count_steps(fold);
        }
        Expr::Select(select) if select.test => wrap(&mut select.operand, operators::TESTED),
        Expr::Select(select) => wrap(&mut select.operand, operators::SELECTED),
        Expr::List(_) | Expr::Map(_) => children(expression).into_iter().for_each(measure),
        Expr::Call(call) => {
            let hook = hook_after(call);
            match call.func_name.as_str() {
                "matches" | "find" | "findAll" => precompile(call, patterns)?,
                // The evaluator's own versions could take very long, or build a huge result, in one step.
                "replace" | "join" | "split" | "indexOf" | "lastIndexOf" | "distinct" => {
                    call.func_name.insert(0, '@');
                }
                "range" => (call.args.iter_mut()).for_each(|count| wrap(count, hooks::COUNT)),
                "format" => (call.args.iter_mut()).for_each(|list| wrap(list, hooks::PRINT)),
                "or" | "orValue" => *expression = short_circuit(call),
                op::ADD if hook.is_some() => call.func_name = operators::PLUS.to_owned(),
                op::LOGICAL_AND | op::LOGICAL_OR => check_between(call),
                op::IN => call.func_name = operators::MEMBER.to_owned(),
                op::OPT_SELECT | op::OPT_INDEX => {
                    if let [parent, key] = call.args.as_mut_slice()
                        && string_literal(key).is_some()
                    {
                        wrap(parent, operators::SELECTED);
                    }
                }
                _ => {}
            }
            if let Some(hook) = hook {
                wrap(expression, hook);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Every call is followed by a checkpoint, except for these, which take no time whatever their operands.
fn hook_after(call: &CallExpr) -> Option<&'static str> {
    match call.func_name.as_str() {
        op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE => None,
        op::CONDITIONAL | op::INDEX => None,
        op::EQUALS | op::NOT_EQUALS | op::LESS | op::GREATER
            if call.args.iter().any(is_literal) =>
        {
            None
        }
        op::ADD if call.args.first().is_some_and(is_accumulator) => None,
        op::ADD | "split" | "format" | "flatten" | "quote" => Some(hooks::WEIGH),
        _ => Some(hooks::CHECKPOINT),
    }
}

/// A call that fails reaches no checkpoint, and these two go on after a failure, which may hold a large copy.
fn check_between(logical: &mut CallExpr) {
    if let [left, right] = logical.args.as_mut_slice()
        && !is_accumulator(left)
    {
        let checked = call(hooks::CHECKPOINT, [boolean(true)]);
        *right = call(op::CONDITIONAL, [checked, take(right), boolean(false)]);
    }
}

/// For a value that is about to be copied. The evaluator must still recognise an empty list.
fn measure(value: &mut IdedExpr) {
    if !is_literal(value) && !matches!(&value.expr, Expr::List(list) if list.elements.is_empty()) {
        wrap(value, hooks::CHECKPOINT);
    }
}

fn is_literal(expression: &IdedExpr) -> bool {
    matches!(expression.expr, Expr::Literal(_))
}

fn is_accumulator(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name == ACCUMULATOR)
}

/// The evaluator runs `map` and `filter` in linear time only while it recognises their form,
/// `true` as the condition and `[test ?] result + [item]` as the step, so the hooks go inside that.
fn count_steps(fold: &mut ComprehensionExpr) {
    if !is_literal(&fold.loop_cond) {
        return wrap(&mut fold.loop_cond, hooks::STEP);
    }
    let mut step = &mut fold.loop_step;
    while let Expr::Call(call) = &mut step.expr {
        match call.args.as_mut_slice() {
            [test, then, _] => {
                wrap(test, hooks::STEP);
                step = then;
            }
            [
                _,
                IdedExpr {
                    expr: Expr::List(items),
                    ..
                },
            ] => {
                return items
                    .elements
                    .iter_mut()
                    .for_each(|item| wrap(item, hooks::STEP));
            }
            _ => return,
        }
    }
}

fn precompile(call: &mut CallExpr, patterns: &mut Vec<Pattern>) -> Result<(), CompileError> {
    if call.target.is_none() && !call.args.is_empty() {
        call.target = Some(Box::new(call.args.remove(0)));
    }
    call.func_name.insert(0, '@');
    let Some(argument) = call.args.first_mut() else {
        return Ok(());
    };
    match string_literal(argument) {
        Some(source) => {
            patterns.push(Pattern::literal(source)?);
            *argument = ident(&format!("{PATTERN_PREFIX}{}", patterns.len() - 1));
        }
        None => wrap(argument, hooks::PATTERN),
    }
    Ok(())
}

/// The fallback of `or` and `orValue` must not be evaluated, and so cannot fail, unless it is needed.
fn short_circuit(choice: &mut CallExpr) -> IdedExpr {
    let held = || ident("@optional");
    let present = match choice.func_name.as_str() {
        "or" => held(),
        _ => call(operators::CONTENT, [held()]),
    };
    let fallback = choice.args.pop().unwrap_or_default();
    let body = call(
        op::CONDITIONAL,
        [call(operators::PRESENT, [held()]), present, fallback],
    );
    bind(
        "@optional",
        *take(&mut choice.target).unwrap_or_default(),
        body,
    )
}
