//! Times and lengths of time, as people type and read them.

use jiff::{Span, Timestamp, civil::DateTime, tz::TimeZone};

/// Reads RFC 3339, or a date and a time on this machine's clock.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    parse_time_in(text.trim(), &TimeZone::system())
}

fn parse_time_in(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let local: DateTime = text.parse().map_err(|_| {
        "write a time such as 2027-01-11T08:00:00Z, or a local one such as \"2027-01-11 08:00\""
    })?;
    zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
        "the clocks change then, so that local time comes twice or never: add its offset, such as \
         +01:00".to_owned()
    })
}

/// Reads a length of time above 0.
pub fn parse_span(text: &str) -> Result<Span, &'static str> {
    match text.trim().parse::<Span>() {
        Ok(span) if span.is_positive() => Ok(span),
        _ => Err("write a length of time above 0, such as 90m, 48h or 3d"),
    }
}

/// That long after `time`. A day ends at the same local time as it began.
pub fn add_span(time: Timestamp, span: Span) -> Option<Timestamp> {
    let later = time.to_zoned(TimeZone::system()).checked_add(span).ok()?;
    Some(later.timestamp())
}

/// On this machine's clock, with the zone.
pub fn format_local(time: Timestamp) -> String {
    local_in(time, TimeZone::system())
}

fn local_in(time: Timestamp, zone: TimeZone) -> String {
    let time = time.to_zoned(zone);
    let format = if time.second() == 0 {
        "%Y-%m-%d %H:%M %Z"
    } else {
        "%Y-%m-%d %H:%M:%S %Z"
    };
    time.strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_its_own_zone_or_the_local_one_and_echoed_with_that() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let echo = |text| parse_time_in(text, &zone).map(|time| local_in(time, zone.clone()));
        for (typed, echoed) in [
            ("2027-01-11T08:00:00Z", "2027-01-11 09:00 CET"),
            ("2027-01-11T08:00:30-05:00", "2027-01-11 14:00:30 CET"),
            ("2027-01-11 08:00", "2027-01-11 08:00 CET"),
            ("2027-07-11T08:00", "2027-07-11 08:00 CEST"),
            ("2027-01-11", "2027-01-11 00:00 CET"),
        ] {
            assert_eq!(echo(typed).unwrap(), echoed);
        }
        for changing in ["2027-03-28 02:30", "2027-10-31 02:30"] {
            assert!(echo(changing).unwrap_err().contains("twice or never"));
        }
        for wrong in ["Monday", "08:00", "2027-02-30 08:00", ""] {
            assert!(echo(wrong).unwrap_err().starts_with("write a time"));
        }
    }

    #[test]
    fn a_length_of_time_has_a_unit_and_is_above_0() {
        assert_eq!(parse_span("1h30m").unwrap().get_minutes(), 30);
        assert_eq!(parse_span("3d").unwrap().get_days(), 3);
        for wrong in ["48", "0h", "-2h", "soon"] {
            assert!(parse_span(wrong).is_err(), "{wrong}");
        }
    }
}
