//! One type for a column that two files give different types.

use coppice_types::{Decimal, SqlType};

/// A type that holds every value of both without loss. Text is the last resort.
pub fn common_type(left: &SqlType, right: &SqlType) -> SqlType {
    match (left, right) {
        (SqlType::Null, other) | (other, SqlType::Null) => other.clone(),
        _ if left.widens_to(right) => right.clone(),
        _ if right.widens_to(left) => left.clone(),
        _ if left.is_binary() || right.is_binary() => SqlType::LONGBLOB,
        _ => {
            let scale = left.scale().max(right.scale());
            let decimal = SqlType::Decimal { precision: Decimal::DIGITS_MAX, scale };
            // An inferred decimal of 38 digits rarely needs them, and a value that does is refused on its way in.
            let fits = |ty: &SqlType| ty.widens_to(&decimal) || matches!(ty, SqlType::Decimal { .. });
            if fits(left) && fits(right) { decimal } else { SqlType::LONGTEXT }
        }
    }
}
