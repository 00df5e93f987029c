//! The functions and library names that CEL has in the API server and in Kyverno.

/// Each name with the Kubernetes minor version from which new expressions may use it.
#[rustfmt::skip]
const FUNCTIONS: [(u32, &[&str]); 7] = [
    (0, &["has", "size", "contains", "startsWith", "endsWith", "matches", "int", "uint", "double", "string", "bool", "bytes", "dyn",
        "type", "duration", "timestamp", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours",
        "getMilliseconds", "getMinutes", "getMonth", "getSeconds", "all", "exists", "exists_one", "map", "filter", "charAt",
        "indexOf", "lastIndexOf", "lowerAscii", "upperAscii", "replace", "split", "substring", "trim", "join", "format", "quote",
        "find", "findAll", "isSorted", "sum", "min", "max", "url", "isURL", "getScheme", "getHost", "getHostname", "getPort",
        "getEscapedPath", "getQuery", "path", "group", "serviceAccount", "resource", "subresource", "namespace", "name", "check",
        "allowed", "reason", "errored", "error", "orValue", "or", "hasValue", "value", "optMap", "optFlatMap", "of", "none",
        "ofNonZeroValue", "first", "last", "unwrap", "unwrapOpt", "quantity", "isQuantity", "isInteger", "asInteger",
        "asApproximateFloat", "sign", "add", "sub", "isLessThan", "isGreaterThan", "compareTo", "equivalent", "intersects",
        "escapeKey"]),
    (31, &["ip", "isIP", "isCanonical", "family", "isUnspecified", "isLoopback", "isLinkLocalMulticast", "isLinkLocalUnicast",
        "isGlobalUnicast", "cidr", "isCIDR", "containsIP", "containsCIDR", "masked", "prefixLength"]),
    (32, &["named", "validate", "fieldSelector", "labelSelector", "dns1123Label", "dns1123Subdomain", "dns1035Label",
        "qualifiedName", "dns1123LabelPrefix", "dns1123SubdomainPrefix", "dns1035LabelPrefix", "labelValue", "uri", "uuid", "byte",
        "date", "datetime"]),
    (33, &["existsOne", "transformList", "transformMap", "transformMapEntry"]),
    (34, &["semver", "isSemver", "major", "minor", "patch"]),
    (35, &["sort", "sortBy", "flatten", "distinct", "slice", "range", "reverse"]),
    // Only Kyverno has these.
    (u32::MAX, &["bind", "encode", "decode", "greatest", "least"]),
];

/// The number of arguments, for the methods whose number is fixed.
const ARITIES: [(usize, &[&str]); 2] = [
    (0, &["lowerAscii", "upperAscii", "trim", "hasValue", "size", "isSorted"]),
    (
        1,
        &[
            "startsWith",
            "endsWith",
            "contains",
            "matches",
            "orValue",
            "isLessThan",
            "isGreaterThan",
            "compareTo",
            "charAt",
        ],
    ),
];

/// The macros that bind a variable to each member of their target.
pub const COMPREHENSIONS: [&str; 12] = [
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "map",
    "filter",
    "sortBy",
    "optMap",
    "optFlatMap",
    "transformList",
    "transformMap",
    "transformMapEntry",
];

/// Names that are no variables, but types or the namespaces of libraries.
#[rustfmt::skip]
pub const NAMESPACES: [&str; 22] = [
    "int", "uint", "double", "string", "bool", "bytes", "list", "map", "type", "null_type", "optional_type", "dyn", "google",
    "optional", "sets", "strings", "format", "ip", "lists", "jsonpatch", "kubernetes", "net",
];

/// The variables and libraries that Kyverno's CEL types add.
#[rustfmt::skip]
pub const KYVERNO_NAMES: [&str; 23] = [
    "exceptions", "resource", "http", "globalContext", "image", "images", "attestors", "attestations", "generator", "cel", "math",
    "base64", "regex", "json", "yaml", "x509", "time", "gzip", "hash", "random", "user", "transform", "target",
];

pub fn usable_since(name: &str) -> Option<u32> {
    FUNCTIONS.iter().find(|(_, names)| names.contains(&name)).map(|(since, _)| *since)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(_, names)| names.iter().copied())
}

pub fn method_arity(name: &str) -> Option<usize> {
    ARITIES.iter().find(|(_, names)| names.contains(&name)).map(|(arity, _)| *arity)
}
