//! IP addresses and UUIDs.

use std::net::{Ipv4Addr, Ipv6Addr};

use coppice_types::{SqlType, Value};
use uuid::Uuid;

use crate::Result;
use crate::function::Param::{Bytes, Integer};
use crate::function::{Call, Function, Returns};

const SIXTEEN_BYTES: Returns = Returns::Computed(|_| SqlType::VarBinary(16));

pub(super) static FUNCTIONS: [Function; 12] = [
    Function::new("inet_aton", &[Bytes], Returns::Unsigned, |call| {
        or_null(call, short_ipv4(call.bytes(0)).map(u64::from))
    })
    .tolerant(),
    Function::new("inet_ntoa", &[Integer], Returns::VarChar(15), |call| {
        or_null(call, u32::try_from(call.wide(0)).ok().map(|address| Ipv4Addr::from(address).to_string()))
    })
    .tolerant(),
    Function::new("inet6_aton", &[Bytes], SIXTEEN_BYTES, |call| {
        let long = || ipv6(call.bytes(0)).map(|address| address.octets().to_vec());
        or_null(call, ipv4(call.bytes(0)).map(|address| address.to_be_bytes().to_vec()).or_else(long))
    })
    .tolerant(),
    Function::new("inet6_ntoa", &[Bytes], Returns::VarChar(45), |call| or_null(call, address_text(call.value(0))))
        .tolerant(),
    Function::new("is_ipv4", &[Bytes], Returns::Truth, |call| Ok(ipv4(call.bytes(0)).is_some().into())),
    Function::new("is_ipv6", &[Bytes], Returns::Truth, |call| Ok(ipv6(call.bytes(0)).is_some().into())),
    Function::new("is_ipv4_compat", &[Bytes], Returns::Truth, |call| {
        Ok(packed(call.value(0)).is_some_and(is_compatible).into())
    }),
    Function::new("is_ipv4_mapped", &[Bytes], Returns::Truth, |call| {
        Ok(packed(call.value(0)).and_then(|address| address.to_ipv4_mapped()).is_some().into())
    }),
    Function::new("uuid", &[], Returns::VarChar(36), |_| Ok(Uuid::new_v4().to_string().into())).volatile(),
    Function::new("is_uuid", &[Bytes], Returns::Truth, |call| Ok(uuid(call.bytes(0)).is_some().into())),
    Function::new("uuid_to_bin", &[Bytes, Integer], SIXTEEN_BYTES, uuid_to_bytes).optional(1).fallible(),
    Function::new("bin_to_uuid", &[Bytes, Integer], Returns::VarChar(36), uuid_from_bytes).optional(1).fallible(),
];

fn or_null(call: &Call<'_>, result: Option<impl Into<Value>>) -> Result<Value> {
    result.map_or_else(|| call.settings.tolerate(Value::Null, || call.wrong_value()), |value| Ok(value.into()))
}

/// Also reads `127.1`, in which the last part is the last byte.
fn short_ipv4(text: &[u8]) -> Option<u32> {
    let byte = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0_u8, |number, digit| number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u8))
    };
    let parts: Vec<_> = text.split(|byte| *byte == b'.').map(byte).collect::<Option<_>>()?;
    let (last, leading) =
        parts.split_last().filter(|_| parts.len() <= 4 && text.last().is_some_and(u8::is_ascii_digit))?;
    let mut address = [0, 0, 0, *last];
    address[..leading.len()].copy_from_slice(leading);
    Some(u32::from_be_bytes(address))
}

fn ipv4(text: &[u8]) -> Option<u32> {
    short_ipv4(text)
        .filter(|_| text.split(|byte| *byte == b'.').filter(|part| (1..=3).contains(&part.len())).count() == 4)
}

fn ipv6(text: &[u8]) -> Option<Ipv6Addr> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn packed(address: &Value) -> Option<Ipv6Addr> {
    let Value::Bytes(bytes) = address else { return None };
    <[u8; 16]>::try_from(&bytes[..]).ok().map(Ipv6Addr::from)
}

fn is_compatible(address: Ipv6Addr) -> bool {
    (2..=u32::MAX.into()).contains(&address.to_bits())
}

fn address_text(address: &Value) -> Option<String> {
    match (address, packed(address)) {
        (_, Some(long)) if is_compatible(long) && long.to_bits() > 0xFFFF => Some(format!("::{}", long.to_ipv4()?)),
        (_, Some(long)) => Some(long.to_string()),
        (Value::Bytes(bytes), _) => Some(Ipv4Addr::from(<[u8; 4]>::try_from(&bytes[..]).ok()?).to_string()),
        _ => None,
    }
}

fn uuid(text: &[u8]) -> Option<Uuid> {
    Uuid::try_parse_ascii(text).ok().filter(|_| !text.starts_with(b"urn:"))
}

/// The flag puts the three parts of the timestamp in the opposite order, so that UUIDs sort by time.
fn uuid_to_bytes(call: &Call<'_>) -> Result<Value> {
    let bytes = uuid(call.bytes(0)).ok_or_else(|| call.wrong_value())?.into_bytes();
    Ok(if call.int_or(1, 0) == 0 {
        bytes.to_vec()
    } else {
        [&bytes[6..8], &bytes[4..6], &bytes[..4], &bytes[8..]].concat()
    }
    .into())
}

fn uuid_from_bytes(call: &Call<'_>) -> Result<Value> {
    let mut bytes = <[u8; 16]>::try_from(call.bytes(0)).map_err(|_| call.wrong_value())?;
    if call.int_or(1, 0) != 0 {
        bytes[..4].rotate_left(2);
        bytes[..8].rotate_left(4);
    }
    Ok(Uuid::from_bytes(bytes).to_string().into())
}
