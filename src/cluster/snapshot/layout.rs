//! How a snapshot is laid out in lines.

/// The file, its clusters, one cluster, and a list of its records.
const BROKEN_LEVELS: usize = 4;

/// Gives each group, instance, task, service and definition of compact JSON one line, so that `grep` and `diff` work
/// on the file.
pub fn record_per_line(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    let (mut depth, mut in_string, mut is_escaped, mut item_may_start) = (0, false, false, false);
    for c in json.chars() {
        let (opens, closes) = (!in_string && matches!(c, '[' | '{'), !in_string && matches!(c, ']' | '}'));
        // A line starts at each item, and at each closing bracket that follows one.
        if item_may_start != closes && depth <= BROKEN_LEVELS {
            text.push('\n');
            text.push_str(&"  ".repeat(depth - usize::from(closes)));
        }
        text.push(c);
        depth = depth + usize::from(opens) - usize::from(closes);
        item_may_start = opens || !in_string && c == ',';
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outer_brackets_and_commas_break_a_line() {
        let json = r#"{"a":[],"b\",[":"\\","c":[{"d":[{"e":[1,2]},{}]}]}"#;
        let lines = r#"{
  "a":[],
  "b\",[":"\\",
  "c":[
    {
      "d":[
        {"e":[1,2]},
        {}
      ]
    }
  ]
}"#;
        assert_eq!(record_per_line(json), lines);
    }
}
