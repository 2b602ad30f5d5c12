//! An event's fields as checked values.

use serde_json::Value;

use super::dry_run;
use crate::cluster::settings::TaskName;
use crate::ops::checked_cluster_name;
use crate::text::quoted;

const MOST_CLUSTERS: usize = 10_000;

/// An event that is not an object has none.
pub struct Fields(pub Value);

impl Fields {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn text(&self, key: &str) -> Result<String, String> {
        let text = self.get(key).and_then(Value::as_str);
        text.map(str::to_owned).ok_or_else(|| format!("the event needs \"{key}\", as a string"))
    }

    /// Templating tools often turn a number into a string, so both are taken.
    pub fn number(&self, key: &str) -> Result<Option<u32>, String> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.trim().parse().map(Some).map_err(|_| format!("\"{key}\" is {}, but must be a whole number", quoted(&text)))
    }

    pub fn flag(&self, key: &str) -> Result<bool, String> {
        let Some(value) = self.get(key) else { return Ok(false) };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
        text.trim().parse().map_err(|_| format!("\"{key}\" is {}, but must be true or false", quoted(&text)))
    }

    /// `task`, with the `definition` that a service is about to deploy.
    pub fn task(&self) -> Result<TaskName, String> {
        let definition = self.get("definition").map(|_| self.text("definition")).transpose()?;
        TaskName::parse_with(&self.text("task")?, definition.as_deref())
    }

    pub fn dry_run(&self) -> Result<bool, String> {
        dry_run::is_asked(&self.0)
    }

    pub fn clusters(&self) -> Result<Option<Vec<String>>, String> {
        let Some(clusters) = self.get("clusters") else { return Ok(None) };
        let wrong = || format!("\"clusters\" must be a list of at most {MOST_CLUSTERS} names, such as [\"prod\"]");
        let names = clusters.as_array().filter(|names| names.len() <= MOST_CLUSTERS).ok_or_else(wrong)?;
        let name = |name: &Value| Ok(checked_cluster_name(name.as_str().ok_or_else(wrong)?)?.to_owned());
        names.iter().map(name).collect::<Result<_, _>>().map(Some)
    }
}
