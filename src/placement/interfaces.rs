//! How many awsvpc tasks an instance can hold. ECS does not report it, so it comes from the instance's type.

use crate::model::Instance;

const WITHOUT_TRUNKING: &str = include_str!("interfaces.txt");

/// Every instance type has a second interface.
pub const CAUTIOUS_LIMIT: u32 = 1;

/// Nothing for a type that we do not know.
pub fn limit(instance: &Instance) -> Option<u32> {
    let (family, size) = instance.attribute(Instance::TYPE)?.split_once('.')?;
    let line = WITHOUT_TRUNKING.lines().find_map(|line| line.strip_prefix(family)?.strip_prefix(' '))?;
    let plain = line.split(' ').find_map(|entry| entry.strip_prefix(size)?.strip_prefix('='))?.parse().ok()?;
    // The account's setting holds only for instances launched since, so the instance itself is asked.
    Some(instance.has(Instance::TRUNK).then(|| trunked(family, size)).flatten().unwrap_or(plain))
}

/// From "Supported instances for increased Amazon ECS container network interfaces" in the ECS Developer Guide.
/// No API gives these figures. A size between two rows gets the lower row.
fn trunked(family: &str, size: &str) -> Option<u32> {
    if family == "g4ad" || family.starts_with("mac") || family.starts_with('u') {
        return Some(12);
    }
    let flex = family.ends_with("-flex");
    let roomy =
        family == "g5" || !flex && matches!(family.as_bytes(), [b'm' | b'c' | b'r', b'6'..=b'9', b'i' | b'a', ..]);
    let times_xlarge = match size {
        "small" | "medium" => return Some(if family == "x2gd" { 10 } else { 4 }),
        "large" => return Some(if flex { 4 } else { 10 }),
        "xlarge" => 1,
        _ if size.starts_with("metal") => 16,
        _ => size.strip_suffix("xlarge")?.parse().ok()?,
    };
    Some(match (times_xlarge, if flex { "flex" } else { family }) {
        (..=1u32, "flex") => 10,
        (..=1, "g5") => 6,
        (..=1, "i4i") => 8,
        (..=1, "x2iedn") => 13,
        (..=1, _) => 20,
        (..=3, "flex") => 20,
        (..=3, "g5" | "trn1") => 19,
        (..=3, "i4i") => 28,
        (..=3, "x2iedn") => 29,
        (..=3, _) => 40,
        (..=7, "flex" | "g5") => 40,
        (..=7, "i4i") => 58,
        (8..=11, _) if roomy => 90,
        (12..=15, _) if roomy => 120,
        (..=15, _) => 60,
        _ => 120,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_of(instance_type: &str, trunked: bool) -> Option<u32> {
        let mut instance = Instance::default();
        instance.attributes.insert(Instance::TYPE.into(), instance_type.into());
        instance.attributes.extend(trunked.then(|| (Instance::TRUNK.into(), "trunk".into())));
        limit(&instance)
    }

    #[test]
    fn the_limit_follows_the_type_and_trunking() {
        for (instance_type, plain, trunked) in [
            ("t3.micro", 1, 1),
            ("m6g.medium", 1, 4),
            ("c5.large", 2, 10),
            ("m7i-flex.large", 2, 4),
            ("g5.xlarge", 3, 6),
            ("i4i.2xlarge", 3, 28),
            ("m6i.4xlarge", 7, 60),
            ("m6g.8xlarge", 7, 60),
            ("m6i.8xlarge", 7, 90),
            ("c7a.12xlarge", 7, 120),
            ("c5.metal", 14, 120),
        ] {
            let limits = (limit_of(instance_type, false), limit_of(instance_type, true));
            assert_eq!(limits, (Some(plain), Some(trunked)), "{instance_type}");
        }
    }

    #[test]
    fn a_type_that_is_not_listed_has_no_limit_to_give() {
        for instance_type in ["zz9.large", "c5.huge", "c5", "#.large", ""] {
            assert_eq!(limit_of(instance_type, true), None, "{instance_type}");
        }
    }
}
