//! The signatures of the functions that come with the evaluator.

use super::Builder;
use crate::shape::Shape::{self, Bool, List, Map, Number, Text, Unknown};

type Declarations = &'static [(&'static [&'static str], &'static [Shape], Shape)];

const FUNCTIONS: Declarations = &[
    (&["int", "uint", "double", "size"], &[Unknown], Number),
    (&["bool"], &[Unknown], Bool),
    (&["string"], &[Unknown], Text),
    (
        &["bytes", "dyn", "type", "duration", "timestamp"],
        &[Unknown],
        Unknown,
    ),
    (
        &["optional.of", "optional.ofNonZeroValue"],
        &[Unknown],
        Unknown,
    ),
    (&["optional.none"], &[], Unknown),
    (&["matches"], &[Text, Text], Bool),
    (&["strings.quote"], &[Text], Text),
    (&["lists.range"], &[Number], List),
];

const CALENDAR: &[&str] = &[
    "getFullYear",
    "getMonth",
    "getDayOfYear",
    "getDayOfMonth",
    "getDate",
    "getDayOfWeek",
    "getHours",
    "getMinutes",
    "getSeconds",
    "getMilliseconds",
];

const METHODS: Declarations = &[
    (&["size"], &[Text], Number),
    (&["size"], &[List], Number),
    (&["size"], &[Map], Number),
    (
        &["contains", "startsWith", "endsWith", "matches"],
        &[Text, Text],
        Bool,
    ),
    (CALENDAR, &[Unknown], Number),
    (CALENDAR, &[Unknown, Text], Number),
    (&["hasValue"], &[Unknown], Bool),
    (&["value"], &[Unknown], Unknown),
    (&["or", "orValue"], &[Unknown, Unknown], Unknown),
    (&["charAt", "substring"], &[Text, Number], Text),
    (&["substring"], &[Text, Number, Number], Text),
    (&["indexOf", "lastIndexOf"], &[Text, Text], Number),
    (&["indexOf", "lastIndexOf"], &[Text, Text, Number], Number),
    (&["lowerAscii", "upperAscii", "trim"], &[Text], Text),
    (&["replace"], &[Text, Text, Text], Text),
    (&["replace"], &[Text, Text, Text, Number], Text),
    (&["split"], &[Text, Text], List),
    (&["split"], &[Text, Text, Number], List),
    (&["format"], &[Text, List], Text),
    (&["join"], &[List], Text),
    (&["join"], &[List, Text], Text),
    (&["distinct", "flatten", "reverse", "sort"], &[List], List),
    (&["flatten"], &[List, Number], List),
    (&["slice"], &[List, Number, Number], List),
    (&["indexOf", "lastIndexOf"], &[List, Unknown], Number),
    (&["@sortByAssociatedKeys"], &[List, List], List),
];

pub(super) fn register(library: &mut Builder) {
    library.extend(cel::extensions::strings);
    library.extend(cel::extensions::lists);
    for (declarations, is_method) in [(FUNCTIONS, false), (METHODS, true)] {
        for (names, parameters, result) in declarations {
            for name in *names {
                library.declare(name, is_method, parameters, *result);
            }
        }
    }
}
