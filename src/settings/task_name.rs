//! A task as users name it: by its definition, or by its size.

use std::fmt;

use super::is_ecs_name;
use super::size::Size;
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq)]
pub enum TaskName {
    /// `family` or `family:revision`.
    Definition(String),
    Size(Size),
}

impl TaskName {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let name = match text.split_once(":task-definition/") {
            Some((_, name)) if text.starts_with("arn:") => name,
            _ if text.contains('/') && !text.starts_with("arn:") => return Size::parse(text).map(Self::Size),
            _ => text,
        };
        match name.split_once(':').map(|(family, revision)| (family, revision.parse::<u32>())) {
            None if is_ecs_name(name) => Ok(Self::Definition(name.to_owned())),
            Some((family, Ok(revision @ 1..))) if is_ecs_name(family) => {
                Ok(Self::Definition(format!("{family}:{revision}")))
            }
            _ => Err(format!(
                "{} is not a task; write a family (web), a revision (web:7), a task definition's ARN or a size (512/2048)",
                quoted(text)
            )),
        }
    }

    pub fn definition(&self) -> Option<&str> {
        match self {
            Self::Definition(name) => Some(name),
            Self::Size(_) => None,
        }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Definition(name) => name.fmt(f),
            Self::Size(size) => size.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_way_to_write_a_task_is_read() {
        for (text, read) in [
            (" web ", "web"),
            ("web:07", "web:7"),
            ("arn:aws:ecs:eu-west-1:111122223333:task-definition/web:7", "web:7"),
            ("0.5 vCPU/2 GB", "512/2048"),
        ] {
            assert_eq!(TaskName::parse(text).unwrap().to_string(), read);
        }
        for text in ["", "web:", "web:0", "web:latest", "my web", "arn:aws:ecs:eu-west-1:111122223333:service/web"] {
            assert!(TaskName::parse(text).unwrap_err().contains("is not a task"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded(1000))]

        #[test]
        fn any_text_gives_an_error_or_a_task_that_reads_back(text in "\\PC*|(arn:)?[a-c0-9:/ ]{0,8}(:task-definition/)?[a1:]{0,4}") {
            if let Ok(task) = TaskName::parse(&text) {
                prop_assert_eq!(TaskName::parse(&task.to_string()), Ok(task));
            }
        }
    }
}
