//! EC2's query protocol: a form in, XML out. Each answer's type names only the fields that we keep.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::signed::Api;
use super::{Sdk, fault};
use crate::cloud::aws::{Answer, Call, Page};
use crate::cluster::model::{Ec2Instance, SpotPrice, SubnetRoom, TemplateVersion};

pub const EC2: Api = Api { id: "EC2", host: "ec2", signing_name: "ec2", region: None };

/// A request that is being built.
pub struct Query(form_urlencoded::Serializer<'static, String>);

/// Each answer is one list, under a name of its own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing<T> {
    #[serde(alias = "subnetSet", alias = "reservationSet")]
    #[serde(alias = "launchTemplateVersionSet", alias = "spotPriceHistorySet")]
    set: Items<T>,
    next_token: Option<String>,
}

/// How EC2 writes every list. Only its errors are not called items.
#[derive(Deserialize)]
struct Items<T> {
    #[serde(default = "Vec::new", alias = "Error")]
    item: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorAnswer {
    errors: Items<ErrorItem>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorItem {
    code: String,
    #[serde(default)]
    message: String,
}

impl Query {
    pub fn new(call: Call) -> Self {
        Self(form_urlencoded::Serializer::new(String::new()))
            .with("Action", &call.to_string())
            .with("Version", "2016-11-15")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.append_pair(name, value);
        self
    }

    /// As `NAME.1`, `NAME.2` and so on.
    pub fn with_list(self, name: &str, values: &[String]) -> Self {
        (1..).zip(values).fold(self, |query, (number, value)| query.with(&format!("{name}.{number}"), value))
    }

    /// By a filter, because one id that no longer exists would fail a request that lists them.
    pub fn with_ids(self, filter: &str, ids: &[String]) -> Self {
        self.with("Filter.1.Name", filter).with_list("Filter.1.Value", ids)
    }

    pub async fn send<T: DeserializeOwned>(mut self, sdk: &Sdk, token: Option<String>) -> Answer<Page<T>> {
        self.0.extend_pairs(token.map(|token| ("NextToken", token)));
        let headers = [("content-type", "application/x-www-form-urlencoded; charset=utf-8")];
        let reply = sdk.post(&EC2, &headers, &self.0.finish()).await?;
        // The parser's own error can quote the answer, which may hold secrets.
        if let (200, Ok(answer)) = (reply.status, quick_xml::de::from_str::<Listing<T>>(&reply.text)) {
            return Ok(Page { items: answer.set.item, next: answer.next_token });
        }
        let answer = quick_xml::de::from_str::<ErrorAnswer>(&reply.text).ok();
        Err(match answer.and_then(|answer| answer.errors.item.into_iter().next()) {
            Some(error) => fault::of_answer(reply.status, Some(&error.code), &error.message),
            None => fault::of_answer(reply.status, None, ""),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    subnet_id: String,
    availability_zone: String,
    #[serde(default)]
    available_ip_address_count: u32,
    #[serde(default)]
    ipv6_native: bool,
}

pub fn subnet(subnet: Subnet) -> (String, SubnetRoom) {
    // The count is of IPv4 addresses, and a subnet that has only IPv6 ones never runs out.
    let free_addresses = if subnet.ipv6_native { u32::MAX } else { subnet.available_ip_address_count };
    (subnet.subnet_id, SubnetRoom { zone: subnet.availability_zone, free_addresses })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    instances_set: Items<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    instance_id: String,
    image_id: String,
    launch_time: Timestamp,
    instance_lifecycle: Option<String>,
    tag_set: Option<Items<Tag>>,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

pub fn instances(reservation: Reservation) -> impl Iterator<Item = (String, Ec2Instance)> {
    reservation.instances_set.item.into_iter().map(|instance| {
        let mut tags = instance.tag_set.into_iter().flat_map(|tags| tags.item);
        let template_version = tags.find(|tag| tag.key == "aws:ec2launchtemplate:version").map(|tag| tag.value);
        let (launched_at, spot) = (instance.launch_time, instance.instance_lifecycle.as_deref() == Some("spot"));
        (instance.instance_id, Ec2Instance { launched_at, image: instance.image_id, spot, template_version })
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    version_number: String,
    #[serde(default)]
    launch_template_data: TemplateData,
}

/// The answer also holds the template's user data, which is never parsed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TemplateData {
    image_id: Option<String>,
    instance_type: Option<String>,
}

pub fn template_version(version: Version) -> TemplateVersion {
    let TemplateData { image_id, instance_type } = version.launch_template_data;
    let image = image_id.filter(|image| image.starts_with("ami-"));
    TemplateVersion { number: version.version_number, instance_type, image }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriceChange {
    instance_type: String,
    availability_zone: String,
    timestamp: Timestamp,
    spot_price: f64,
}

pub fn spot_price(one: PriceChange) -> SpotPrice {
    SpotPrice { name: one.instance_type, zone: one.availability_zone, since: one.timestamp, price: one.spot_price }
}
