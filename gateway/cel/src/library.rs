//! The functions that expressions may call.

mod cidr;
pub(super) mod comprehensions;
pub(super) mod hooks;
mod ip;
mod lists;
mod opaque;
pub(super) mod operators;
mod quantity;
mod regex;
mod semver;
mod sets;
mod standard;
mod strings;
mod url;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use cel::{
    DeclarationError, Env, ExecutionError, IdedExpr,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelString, Type},
        value::{CowVal, FromVal, Val},
    },
};

pub use self::regex::Pattern;
use super::error::{CompileError, failure};
use super::{budget, meter::checkpoint, shape::Shape, syntax::string_literal};

/// Methods of the authorizer and of named formats.
pub(super) const API_SERVER_METHODS: [&str; 15] = [
    "validate",
    "path",
    "group",
    "serviceAccount",
    "resource",
    "subresource",
    "namespace",
    "name",
    "check",
    "allowed",
    "reason",
    "errored",
    "error",
    "fieldSelector",
    "labelSelector",
];

/// The variables, namespaces and functions by which expressions reach what only Kyverno has.
#[rustfmt::skip]
pub(super) const KYVERNO: [&str; 23] = [
    "base64", "exceptions", "generator", "globalContext", "gzip", "http", "image", "images", "isImage",
    "json", "listObjToMap", "math", "md5", "parseImageReference", "parseServiceAccount", "random",
    "regex", "resource", "sha1", "sha256", "time", "x509", "yaml",
];

const FORMATS: [&str; 14] = [
    "named",
    "dns1123Label",
    "dns1123Subdomain",
    "dns1035Label",
    "qualifiedName",
    "dns1123LabelPrefix",
    "dns1123SubdomainPrefix",
    "dns1035LabelPrefix",
    "labelValue",
    "uri",
    "uuid",
    "byte",
    "date",
    "datetime",
];

/// The evaluator's environment, and the signatures that it does not reveal.
pub(super) struct Library {
    pub(super) env: Arc<Env>,
    signatures: BTreeMap<&'static str, Vec<Signature>>,
}

pub(super) struct Signature {
    is_method: bool,
    /// A method's receiver comes first.
    parameters: Vec<Shape>,
    pub(super) result: Shape,
}

struct Builder {
    env: Env,
    signatures: BTreeMap<&'static str, Vec<Signature>>,
    registered: Result<(), DeclarationError>,
}

type Types<'a> = &'a [&'static Type];
type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

static LIBRARY: LazyLock<Result<Library, DeclarationError>> = LazyLock::new(|| {
    let mut builder = Builder {
        env: Env::stdlib(),
        signatures: BTreeMap::new(),
        registered: Ok(()),
    };
    standard::register(&mut builder);
    hooks::register(&mut builder);
    operators::register(&mut builder);
    strings::register(&mut builder);
    regex::register(&mut builder);
    cidr::register(&mut builder);
    comprehensions::register(&mut builder);
    ip::register(&mut builder);
    lists::register(&mut builder);
    quantity::register(&mut builder);
    semver::register(&mut builder);
    sets::register(&mut builder);
    url::register(&mut builder);
    builder.registered.map(|()| Library {
        env: Arc::new(builder.env),
        signatures: builder.signatures,
    })
});

pub(super) fn get() -> Result<&'static Library, CompileError> {
    LIBRARY
        .as_ref()
        .map_err(|error| CompileError::invalid(error.to_string()))
}

pub(super) fn is_api_server_only(function: &str) -> bool {
    let format = function.strip_prefix("format.");
    format.is_some_and(|name| FORMATS.contains(&name))
}

/// Like the API server, refuses a literal duration or timestamp that could never be read.
pub(super) fn check_literal(function: &str, argument: &IdedExpr) -> Result<(), CompileError> {
    if let ("duration" | "timestamp", Some(literal)) = (function, string_literal(argument)) {
        let arguments = vec![CowVal::owned(CelString::from(literal))];
        let convert = get()?.env.find_overload(function, &arguments);
        if convert.is_some_and(|convert| convert(arguments).is_err()) {
            return Err(CompileError::invalid(format!(
                "{literal:?} is not a valid {function}"
            )));
        }
    }
    Ok(())
}

impl Library {
    pub(super) fn signatures(&self, function: &str) -> Option<&[Signature]> {
        self.signatures.get(function).map(Vec::as_slice)
    }

    pub(super) fn is_type(&self, name: &str) -> bool {
        self.env.types().find_type(name).is_some()
    }

    /// Whether `a.b` in `a.b()` is one function's name rather than a method of `a`.
    pub(super) fn is_namespaced(&self, name: &str) -> bool {
        self.signatures.contains_key(name) || is_api_server_only(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        let macros = [
            "has",
            "all",
            "exists",
            "exists_one",
            "map",
            "filter",
            "sortBy",
        ];
        self.signatures
            .keys()
            .copied()
            .filter(|name| !name.starts_with('@'))
            .chain(macros)
    }
}

impl Signature {
    pub(super) fn accepts(&self, is_method: bool, arguments: &[Shape]) -> bool {
        self.is_method == is_method
            && self.parameters.len() == arguments.len()
            && self
                .parameters
                .iter()
                .zip(arguments)
                .all(|(wanted, found)| wanted.fits(*found))
    }

    /// How a call is written, as in `string.startsWith(string)`.
    pub(super) fn form(&self, name: &str) -> Option<String> {
        let names: Vec<_> = self.parameters.iter().map(|shape| shape.name()).collect();
        if !self.is_method {
            return Some(format!("{name}({})", names.join(", ")));
        }
        let (receiver, rest) = names.split_first()?;
        Some(format!("{receiver}.{name}({})", rest.join(", ")))
    }
}

impl Builder {
    /// Tells the checker of a function that is implemented elsewhere.
    fn declare(
        &mut self,
        name: &'static str,
        is_method: bool,
        parameters: &[Shape],
        result: Shape,
    ) {
        self.signatures.entry(name).or_default().push(Signature {
            is_method,
            parameters: parameters.to_vec(),
            result,
        });
    }

    fn function(&mut self, name: &'static str, parameters: Types, result: Shape, body: Function) {
        self.define(name, false, parameters, result, body);
    }

    /// The receiver is the first parameter.
    fn method(&mut self, name: &'static str, parameters: Types, result: Shape, body: Function) {
        self.define(name, true, parameters, result, body);
    }

    fn define(
        &mut self,
        name: &'static str,
        is_method: bool,
        parameters: Types,
        result: Shape,
        body: Function,
    ) {
        let shapes: Vec<_> = parameters.iter().copied().map(Shape::of).collect();
        self.declare(name, is_method, &shapes, result);
        let id = format!("{name} {is_method} {parameters:?}");
        let mut types: Vec<Type> = parameters.iter().map(|each| (*each).to_owned()).collect();
        self.extend(|env| match is_method {
            true => env.add_member_overload(name, &id, types.remove(0), types, body),
            false => env.add_overload(name, &id, types, body),
        });
    }

    fn extend(&mut self, extension: impl FnOnce(&mut Env) -> Result<(), DeclarationError>) {
        if self.registered.is_ok() {
            self.registered = extension(&mut self.env);
        }
    }
}

fn argument<'a, 'v, T: FromVal<'a, 'v>>(
    args: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a T, ExecutionError> {
    let value = args.get(index).and_then(|value| value.downcast_ref());
    value.ok_or_else(|| failure("no such overload"))
}

/// A string argument, paid for by its length.
fn text<'a>(args: &'a [CowVal<'_, '_>], index: usize) -> Result<&'a str, ExecutionError> {
    let text = argument::<CelString>(args, index)?.inner();
    budget::spend(text.len() / budget::BYTES_PER_UNIT).map(|()| text)
}

/// A list argument, paid for by its length.
fn items<'a, 'v>(
    args: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    let items = argument::<CelList>(args, index)?.inner();
    budget::spend(items.len() / budget::BYTES_PER_UNIT).map(|()| items)
}

fn integer(args: &[CowVal<'_, '_>], index: usize) -> Result<i64, ExecutionError> {
    Ok(*argument::<CelInt>(args, index)?.inner())
}

/// An optional count of times, where a negative number means no limit.
fn limit(args: &[CowVal<'_, '_>], index: usize) -> usize {
    let count = integer(args, index)
        .ok()
        .and_then(|count| count.try_into().ok());
    count.unwrap_or(usize::MAX)
}

fn bool_result<'b, 'v>(value: bool) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn int_result<'b, 'v>(value: impl Into<i64>) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value.into())))
}

fn text_result<'b, 'v>(value: impl Into<String>) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelString::from(value.into())))
}

fn text_list(texts: impl IntoIterator<Item = String>) -> CelList<'static> {
    let boxed = texts
        .into_iter()
        .inspect(|_| checkpoint())
        .map(|text| Box::new(CelString::from(text)) as Box<dyn Val>);
    CelList::from(boxed.collect::<Vec<_>>())
}
