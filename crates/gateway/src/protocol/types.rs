//! PostgreSQL's types, which the protocol names by their object ids (OIDs).

use orq_engine::SqlType;

/// The OID of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(pub u32);

/// What `pg_type` says of a type.
pub struct TypeInfo {
    pub ty: Type,
    /// The type of an array of this type, or OID 0 if there is none.
    pub array: Type,
    pub name: &'static str,
    /// The name as SQL spells it.
    pub spelling: &'static str,
    /// The bytes of a value. A negative size means that they vary.
    pub size: i16,
    pub category: char,
}

/// Defines a constant for each type, and lists them in `ALL`.
macro_rules! types {
    ($($constant:ident = $id:tt $array:tt $name:tt $spelling:tt $size:literal $category:tt,)*) => {
        $(pub const $constant: Type = Type($id);)*
        pub const ALL: &[TypeInfo] = &[$(TypeInfo {
            ty: $constant, array: Type($array), name: $name, spelling: $spelling, size: $size, category: $category,
        },)*];
    };
}

types! {
    BOOL = 16 1000 "bool" "boolean" 1 'B',
    CHAR = 18 1002 "char" "\"char\"" 1 'S',
    NAME = 19 1003 "name" "name" 64 'S',
    INT8 = 20 1016 "int8" "bigint" 8 'N',
    INT2 = 21 1005 "int2" "smallint" 2 'N',
    INT2_VECTOR = 22 1006 "int2vector" "int2vector" -1 'A',
    INT4 = 23 1007 "int4" "integer" 4 'N',
    TEXT = 25 1009 "text" "text" -1 'S',
    OID = 26 1028 "oid" "oid" 4 'N',
    OID_VECTOR = 30 1013 "oidvector" "oidvector" -1 'A',
    JSON = 114 199 "json" "json" -1 'U',
    FLOAT4 = 700 1021 "float4" "real" 4 'N',
    FLOAT8 = 701 1022 "float8" "double precision" 8 'N',
    UNKNOWN = 705 0 "unknown" "unknown" -2 'X',
    BPCHAR = 1042 1014 "bpchar" "character" -1 'S',
    VARCHAR = 1043 1015 "varchar" "character varying" -1 'S',
    DATE = 1082 1182 "date" "date" 4 'D',
    TIMESTAMP = 1114 1115 "timestamp" "timestamp without time zone" 8 'D',
    TIMESTAMPTZ = 1184 1185 "timestamptz" "timestamp with time zone" 8 'D',
    NUMERIC = 1700 1231 "numeric" "numeric" -1 'N',
    REGCLASS = 2205 2210 "regclass" "regclass" 4 'N',
    REGTYPE = 2206 2211 "regtype" "regtype" 4 'N',
    REGNAMESPACE = 4089 4090 "regnamespace" "regnamespace" 4 'N',
}

/// PostgreSQL counts days from 2000-01-01, which is this many days after 1970-01-01.
pub const EPOCH_DAYS: i32 = 10_957;
/// A type's modifier includes the length word of a value.
const HEADER: i32 = 4;
pub const NO_MODIFIER: i32 = -1;
/// The sign word of a negative `numeric` in the binary format.
pub const NUMERIC_NEGATIVE: i16 = 0x4000;

/// A column of a result.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// PostgreSQL's type modifier encodes a length, or a precision and a scale.
    pub modifier: i32,
}

impl Field {
    pub fn new(name: &str, ty: Type) -> Field {
        Field { name: name.to_owned(), ty, modifier: NO_MODIFIER }
    }

    pub fn of(name: &str, ty: SqlType) -> Field {
        let modifier = match ty {
            SqlType::Decimal { precision, scale } => (precision << 16 | scale) as i32 + HEADER,
            SqlType::Text { max_bytes } if max_bytes > 0 => (max_bytes as i32).saturating_add(HEADER),
            _ => NO_MODIFIER,
        };
        Field { modifier, ..Field::new(name, Type::of(ty)) }
    }
}

impl Type {
    pub fn of(ty: SqlType) -> Type {
        match ty {
            SqlType::Boolean => BOOL,
            SqlType::SmallInt => INT2,
            SqlType::Integer => INT4,
            SqlType::BigInt => INT8,
            SqlType::Decimal { .. } | SqlType::Numeric { .. } => NUMERIC,
            SqlType::Double => FLOAT8,
            SqlType::Date => DATE,
            SqlType::Timestamp => TIMESTAMP,
            _ => VARCHAR,
        }
    }

    /// Parses a name such as `int4`, `_int4`, `pg_catalog.int4[]` or `character varying(8)`.
    pub fn named(written: &str) -> Option<Type> {
        let written = written.to_lowercase().replace('"', "");
        let written = written.trim().trim_start_matches("pg_catalog.");
        if let Some(element) = written.strip_suffix("[]").or(written.strip_prefix('_')) {
            return Type::named(element.trim_matches(['_', '[', ']'])).map(Type::array);
        }
        let name = match written.split('(').next()?.trim() {
            "int" => "int4",
            "decimal" => "numeric",
            "float" => "float8",
            name => name,
        };
        ALL.iter().find(|info| info.name == name || info.spelling == name).map(|info| info.ty)
    }

    pub fn info(self) -> Option<&'static TypeInfo> {
        ALL.iter().find(|info| info.ty == self)
    }

    pub fn array(self) -> Type {
        self.or(TEXT).info().map_or(self, |info| info.array)
    }

    pub fn element(self) -> Option<Type> {
        match self {
            INT2_VECTOR => Some(INT2),
            OID_VECTOR => Some(OID),
            Type(0) => None,
            _ => ALL.iter().find(|info| info.array == self).map(|info| info.ty),
        }
    }

    /// Returns whether this is one of the catalog's arrays that count from 0, and are written with spaces.
    pub fn is_vector(self) -> bool {
        matches!(self, INT2_VECTOR | OID_VECTOR)
    }

    /// Returns the index of an array's first element.
    pub fn first_index(self) -> i32 {
        if self.is_vector() { 0 } else { 1 }
    }

    /// Returns this type, or `other` if this is [`UNKNOWN`].
    pub fn or(self, other: Type) -> Type {
        if self == UNKNOWN { other } else { self }
    }

    pub fn is_text(self) -> bool {
        matches!(self, CHAR | NAME | TEXT | BPCHAR | VARCHAR | UNKNOWN)
    }

    /// Returns whether a value is an OID that is shown as its object's name.
    pub fn is_reference(self) -> bool {
        matches!(self, REGCLASS | REGTYPE | REGNAMESPACE)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, INT2 | INT4 | INT8 | OID) || self.is_reference()
    }

    pub fn is_fractional(self) -> bool {
        matches!(self, NUMERIC | FLOAT4 | FLOAT8)
    }

    pub fn size(self) -> i16 {
        self.info().map_or(-1, |info| info.size)
    }

    /// Returns the name as PostgreSQL's `format_type` gives it.
    pub fn spelled(self, modifier: i32) -> String {
        let size = modifier.saturating_sub(HEADER);
        match (self.info(), self.element()) {
            (Some(_), _) if self == NUMERIC && size >= 0 => format!("numeric({},{})", size >> 16, size & 0xffff),
            (Some(info), _) if self == VARCHAR && size >= 0 => format!("{}({size})", info.spelling),
            (Some(info), _) => info.spelling.to_owned(),
            (None, Some(element)) => format!("{}[]", element.spelled(modifier)),
            (None, None) if self.0 == 0 => "-".to_owned(),
            (None, None) => "???".to_owned(),
        }
    }
}
