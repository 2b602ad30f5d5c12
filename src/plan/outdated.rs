//! Which of a group's instances are not what it would launch now, or are older than it allows.

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::cluster::ScalerReads;
use crate::cluster::model::{Group, Member, split_template};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Template,
    Image,
    Lifetime,
}

pub struct Outdated<'a> {
    /// By EC2 id.
    pub members: FxHashMap<&'a str, Difference>,
    /// Stands in stored state for what the group launches.
    pub image_key: u32,
    /// Some version is hidden behind `$Latest` or `$Default`, or the instances' ages matter, and that was not read.
    is_partial: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutdatedCount {
    pub instances: usize,
    /// "9 of 9 are of an earlier launch template".
    pub message: String,
    /// Whether they are being replaced.
    pub renews: bool,
}

impl OutdatedCount {
    pub fn is_none(count: &Option<Self>) -> bool {
        count.as_ref().is_none_or(|count| count.instances == 0)
    }
}

/// A launch template's id and the number of its version, or a launch configuration's name.
type Source<'a> = (&'a str, Option<&'a str>);

impl<'a> Outdated<'a> {
    pub fn of(group: &'a Group, reads: &ScalerReads, now: Timestamp) -> Self {
        let launched = group.templates().map(|template| {
            let read = reads.templates.get(template);
            Some((source(template, read.map(|read| &*read.number))?, read.and_then(|read| read.image.as_deref())))
        });
        let launched: Option<Vec<(Source, Option<&str>)>> = launched.collect();
        let difference = |member: &Member| {
            let seen = reads.ec2_instances.get(&member.id);
            let own = source(&member.template, seen.and_then(|seen| seen.template_version.as_deref()));
            if let Some((launched, own)) = launched.as_ref().zip(own).filter(|_| !member.template.is_empty()) {
                let Some((_, image)) = launched.iter().find(|(source, _)| *source == own) else {
                    return Some(Difference::Template);
                };
                if image
                    .zip(seen)
                    .is_some_and(|(image, seen)| image != seen.image && !group.other_images.contains(&seen.image))
                {
                    return Some(Difference::Image);
                }
            }
            let age = now.duration_since(seen?.launched_at).as_secs();
            (age > group.max_lifetime_seconds?.into()).then_some(Difference::Lifetime)
        };
        let members = group.serving().filter_map(|member| Some((&*member.id, difference(member)?))).collect();
        let mut key = crc32fast::Hasher::new();
        for template in group.templates() {
            key.update(template.as_bytes());
            let read = reads.templates.get(template).into_iter();
            read.flat_map(|read| read.image.iter().chain([&read.number])).for_each(|part| key.update(part.as_bytes()));
        }
        group.other_images.iter().for_each(|image| key.update(image.as_bytes()));
        let lacks_ages =
            group.max_lifetime_seconds.is_some() && reads.ec2_instances.is_empty() && !group.members.is_empty();
        Self { members, image_key: key.finalize(), is_partial: launched.is_none() || lacks_ages }
    }

    pub fn has(&self, ec2_id: &str) -> bool {
        self.members.contains_key(ec2_id)
    }

    pub fn count(&self, group: &Group, renews: bool) -> Option<OutdatedCount> {
        let what = match (self.members.values().min(), self.members.values().max()) {
            (Some(first), Some(last)) if first != last => "outdated",
            (Some(Difference::Image), _) => "of an earlier AMI",
            (Some(Difference::Lifetime), _) => "older than MaxInstanceLifetime",
            _ => "of an earlier launch template",
        };
        let (instances, all) = (self.members.len(), group.serving().count());
        let message = format!("{instances} of {all} {} {what}", if instances == 1 { "is" } else { "are" });
        (!self.is_partial && (renews || instances > 0 || group.controls.is_some())).then_some(OutdatedCount {
            instances,
            message,
            renews,
        })
    }
}

/// `number` is what `$Latest` or `$Default` stands for, if that is known.
fn source<'a>(template: &'a str, number: Option<&'a str>) -> Option<Source<'a>> {
    match split_template(template) {
        Some((id, version)) if version.starts_with('$') => Some((id, Some(number?))),
        Some((id, version)) => Some((id, Some(version))),
        None => Some((template, None)),
    }
}
