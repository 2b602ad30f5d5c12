//! The Price List: JSON in and out, with each product as JSON text inside it.

use serde_json::{Value, json};

use super::signed::Api;
use super::{Sdk, fault};
use crate::cloud::aws::{Answer, Call, Page};
use crate::cluster::model::{Offer, Resources};

/// The On-Demand prices of a Region's instance types.
pub async fn offers(sdk: &Sdk, region: &str, windows: bool, token: Option<String>) -> Answer<Page<Offer>> {
    let served_from = match region.split('-').next() {
        Some("cn") => "cn-northwest-1",
        Some("eu") => "eu-central-1",
        Some("ap") => "ap-south-1",
        _ => "us-east-1",
    };
    let api = Api { id: "Pricing", host: "api.pricing", signing_name: "pricing", region: Some(served_from) };
    let filters = [
        ("regionCode", region),
        ("operatingSystem", if windows { "Windows" } else { "Linux" }),
        ("licenseModel", "No License required"),
        ("tenancy", "Shared"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
    ];
    let filters = filters.map(|(field, value)| json!({"Type": "TERM_MATCH", "Field": field, "Value": value}));
    let mut request = json!({"ServiceCode": "AmazonEC2", "Filters": filters, "MaxResults": 100});
    if let Some(token) = token {
        request["NextToken"] = token.into();
    }
    let target = format!("AWSPriceListService.{}", Call::GetProducts);
    let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
    let reply = sdk.post(&api, &headers, &request.to_string()).await?;

    let answer: Value = serde_json::from_str(&reply.text).unwrap_or_default();
    let Some(products) = answer["PriceList"].as_array().filter(|_| reply.status == 200) else {
        let code = answer["__type"].as_str().and_then(|code| code.rsplit('#').next());
        let message = answer["message"].as_str().or(answer["Message"].as_str());
        return Err(fault::of_answer(reply.status, code, message.unwrap_or_default()));
    };
    let items = products.iter().filter_map(|text| offer(&serde_json::from_str(text.as_str()?).ok()?, windows));
    Ok(Page { items: items.collect(), next: answer["NextToken"].as_str().map(str::to_owned) })
}

/// `None` for a product that has no size or no price.
fn offer(product: &Value, windows: bool) -> Option<Offer> {
    fn first(map: &Value) -> Option<&Value> {
        map.as_object()?.values().next()
    }
    let text = |name: &str| product["product"]["attributes"][name].as_str().unwrap_or_default();
    let number = |name: &str| text(name).trim_end_matches(" GiB").replace(',', "").parse::<f64>().ok();
    let rate = first(&first(&product["terms"]["OnDemand"])?["priceDimensions"])?;
    let price = first(&rate["pricePerUnit"])?.as_str()?.parse().ok().filter(|price| (1e-6..1e6).contains(price))?;
    let [cpu, memory] = [number("vcpu")?, number("memory")?].map(|amount| (1024.0 * amount) as u32);
    Some(Offer {
        name: text("instanceType").to_owned(),
        size: Resources { cpu, memory, gpus: number("gpu").unwrap_or(0.0).ceil() as u32 },
        arm: text("physicalProcessor").contains("Graviton"),
        windows,
        current: text("currentGeneration") == "Yes",
        on_demand: price,
        spot: None,
    })
}
