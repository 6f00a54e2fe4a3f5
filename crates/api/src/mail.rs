//! The events that a job asks for mail about: `--mail-type`.

use model::ParseError;

/// What `ALL` stands for.
const ALL: [&str; 6] = ["INVALID_DEPEND", "BEGIN", "END", "FAIL", "REQUEUE", "STAGE_OUT"];
const OTHERS: [&str; 5] = ["TIME_LIMIT", "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50", "ARRAY_TASKS"];

/// Adds an event, named in any case, or those of `ALL`. `NONE` takes away those before it. The list is left in
/// Slurm's order, with each event once.
pub fn add_type(types: &mut Vec<String>, name: &str) -> Result<(), ParseError> {
    let name = name.to_ascii_uppercase();
    match name.as_str() {
        "NONE" => types.clear(),
        "ALL" => types.extend(ALL.map(str::to_owned)),
        known if ALL.contains(&known) || OTHERS.contains(&known) => types.push(name),
        _ => {
            return Err(ParseError::malformed(
                &name,
                "an event such as BEGIN, END, FAIL, REQUEUE, TIME_LIMIT, ALL or NONE",
            ));
        }
    }
    types.sort_by_key(|name| ALL.iter().chain(&OTHERS).position(|known| known == name));
    types.dedup();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(names: &[&str]) -> Result<String, ParseError> {
        let mut types = Vec::new();
        for name in names {
            add_type(&mut types, name)?;
        }
        Ok(types.join(","))
    }

    #[test]
    fn events_add_up_in_one_order_until_none_clears_them() {
        let all = "INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE,STAGE_OUT,TIME_LIMIT";
        assert_eq!(listed(&["time_limit", "END", "all"]).unwrap(), all);
        assert_eq!(listed(&["ALL", "none", "fail"]).unwrap(), "FAIL");
        assert!(listed(&["finish"]).unwrap_err().to_string().contains("FINISH"));
    }
}
