//! The time that a bill is for, and the slices in which it is read and plotted.

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, Time},
    tz::TimeZone,
};

use crate::{
    analysis::{
        error::AnalysisError,
        prometheus::{DAY, HOUR, TimeRange},
    },
    input::quoted,
};

/// A year, with room to spare.
const MAX_DAYS: i64 = 400;

/// Up to this many days are plotted by the hour.
const HOURLY_DAYS: i64 = 2;

/// A month, or two times. With neither, it is the present month.
pub struct PeriodOptions<'a> {
    /// The first day of the month.
    pub month: Option<Date>,
    /// A date or a time.
    pub from: Option<&'a str>,
    /// Likewise; by default now. It counts only with `from`.
    pub to: Option<&'a str>,
    pub time_zone: TimeZone,
}

pub struct Period {
    pub span: TimeRange,
    pub zone: TimeZone,
}

impl Period {
    /// What `options` ask for, as far as that has passed by `now`.
    pub fn new(options: &PeriodOptions<'_>, now: Timestamp) -> Result<Self, AnalysisError> {
        let zone = options.time_zone.clone();
        let (start, end) = match (options.from, options.to) {
            (Some(from), Some(to)) => (
                parse_time("--from", from, &zone)?,
                parse_time("--to", to, &zone)?,
            ),
            (Some(from), None) => (parse_time("--from", from, &zone)?, now),
            (None, _) => {
                let today = zone.to_datetime(now).date();
                let first = options.month.unwrap_or(today.first_of_month());
                let next = first.saturating_add(1.month());
                (get_midnight(first, &zone)?, get_midnight(next, &zone)?)
            }
        };
        if start > now {
            return Err(AnalysisError::invalid_input(
                "the period starts in the future",
            ));
        }
        let span = TimeRange {
            start: TimeRange::floor(start),
            end: TimeRange::floor(end.min(now)),
        };
        if span.is_empty() {
            return Err(AnalysisError::invalid_input(
                "the period must end at least five minutes after it starts",
            ));
        }
        if span.seconds() > MAX_DAYS * DAY {
            return Err(AnalysisError::invalid_input(format!(
                "the period is longer than the limit of {MAX_DAYS} days"
            )));
        }
        Ok(Self { span, zone })
    }

    /// Its days in the time zone or, if it is short, its hours.
    pub fn split_slices(&self) -> Result<Vec<TimeRange>, AnalysisError> {
        if self.span.seconds() <= HOURLY_DAYS * DAY {
            return Ok(self.span.split_by(HOUR).collect());
        }
        let mut slices = Vec::new();
        let mut start = self.span.start;
        for day in self.date(start).series(1.day()).skip(1) {
            let end = TimeRange::floor(get_midnight(day, &self.zone)?).min(self.span.end);
            // A time zone may skip a whole day.
            if end > start {
                slices.push(TimeRange { start, end });
                start = end;
            }
            if end == self.span.end {
                break;
            }
        }
        Ok(slices)
    }

    fn date(&self, second: i64) -> Date {
        self.zone.to_datetime(to_timestamp(second)).date()
    }

    /// A time in it, for people.
    pub fn show(&self, second: i64) -> String {
        let time = self.zone.to_datetime(to_timestamp(second));
        time.strftime("%Y-%m-%d %H:%M").to_string()
    }

    /// A part of it, for people.
    pub fn describe(&self, span: TimeRange) -> String {
        let zone = self.zone.iana_name().unwrap_or("UTC");
        let (start, end) = (self.show(span.start), self.show(span.end));
        format!("from {start} to {end} {zone}")
    }

    /// A time in it, as RFC 3339.
    pub fn format_rfc_3339(&self, second: i64) -> String {
        let time = to_timestamp(second);
        time.display_with_offset(self.zone.to_offset(time))
            .to_string()
    }
}

fn to_timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MIN)
}

fn get_midnight(date: Date, zone: &TimeZone) -> Result<Timestamp, AnalysisError> {
    zone.to_timestamp(date.to_datetime(Time::midnight()))
        .map_err(|_| AnalysisError::invalid_input(format!("{date} is out of range")))
}

fn parse_time(flag: &str, text: &str, zone: &TimeZone) -> Result<Timestamp, AnalysisError> {
    let in_zone = |_| zone.to_timestamp(text.parse()?);
    text.parse().or_else(in_zone).map_err(|_| {
        AnalysisError::invalid_input(format!(
            "{flag} {} is no date such as 2026-03-01, and no time such as 2026-03-01T12:00:00Z",
            quoted(text)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_follows_its_time_zone_and_ends_now_at_the_latest() {
        let options = PeriodOptions {
            month: "2026-03-01".parse().ok(),
            from: None,
            to: None,
            time_zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
        };
        let whole = Period::new(&options, "2026-06-01T00:00:00Z".parse().unwrap()).unwrap();
        assert_eq!(
            whole.format_rfc_3339(whole.span.start),
            "2026-03-01T00:00:00+01:00"
        );
        assert_eq!(
            whole.format_rfc_3339(whole.span.end),
            "2026-04-01T00:00:00+02:00"
        );
        let slices = whole.split_slices().unwrap();
        let hours: Vec<_> = slices.iter().map(|day| day.seconds() / HOUR).collect();
        assert_eq!(hours, [&[24; 28][..], &[23, 24, 24]].concat());

        let so_far = Period::new(&options, "2026-03-10T11:04:59Z".parse().unwrap()).unwrap();
        assert_eq!(so_far.show(so_far.span.end), "2026-03-10 12:00");
    }
}
