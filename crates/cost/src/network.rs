//! The links that a plan is optimised for.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::cost::Cost;

/// A longer delay is a stall, and no link's own.
const MAX_DELAY_MICROS: u128 = 1_000_000;

/// The delay and bandwidth between parties. It parses from `auto`, `lan`, `wan`, or such as `20ms,100Mbit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    delay_micros: u64,
    kilobits_per_second: u64,
    /// Whether these figures give way to measured ones.
    is_open: bool,
}

impl Network {
    /// A local network, with a delay of 0.05 ms one way and 1 Gbit/s.
    pub const LAN: Network = Network { delay_micros: 50, kilobits_per_second: 1_000_000, is_open: false };
    /// A wide-area network, with a delay of 20 ms one way and 100 Mbit/s.
    pub const WAN: Network = Network { delay_micros: 20_000, kilobits_per_second: 100_000, is_open: false };
    /// The links that a federation's parties have measured. Anywhere else it stands for [`Network::LAN`].
    pub const AUTO: Network = Network { is_open: true, ..Network::LAN };

    /// Makes the profile of a measured link. Its figures are rounded, so that small changes leave plans as they are.
    #[doc(hidden)]
    pub fn of_link(delay: Duration, bytes_per_second: f64) -> Network {
        let delay_micros = rounded(delay.as_micros().min(MAX_DELAY_MICROS) as f64);
        let kilobits_per_second = rounded(bytes_per_second / 125.0).min(Network::LAN.kilobits_per_second);
        Network { delay_micros, kilobits_per_second, is_open: false }
    }

    /// Gives the links to plan for.
    #[doc(hidden)]
    pub fn or_measured(self, measured: Option<Network>) -> Network {
        if self.is_open { measured.unwrap_or(Network::LAN) } else { self }
    }

    #[doc(hidden)]
    pub fn seconds_per_round(self) -> f64 {
        self.delay_micros as f64 / 1e6
    }

    #[doc(hidden)]
    pub fn seconds_per_byte(self) -> f64 {
        8.0 / (self.kilobits_per_second as f64 * 1e3)
    }

    /// Estimates the time that the work takes when each party has a processor of its own.
    #[doc(hidden)]
    pub fn seconds(self, cost: &Cost) -> f64 {
        let busiest = cost.bytes.iter().copied().max().unwrap_or(0);
        cost.rounds() as f64 * self.seconds_per_round() + busiest as f64 * self.seconds_per_byte() + cost.work / 1e9
    }
}

impl Default for Network {
    fn default() -> Network {
        Network::AUTO
    }
}

/// Rounds to the nearest of 1, 2, 5, 10, 20 and so on.
fn rounded(value: f64) -> u64 {
    let steps = (0..12).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    steps.take_while(|&step| step as f64 <= value * 1.5).last().unwrap_or(1)
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_open {
            return f.write_str("auto");
        }
        write!(f, "{}ms,{}Mbit", self.delay_micros as f64 / 1e3, self.kilobits_per_second as f64 / 1e3)
    }
}

/// Reads a number with one of `units`, each of which is given with its factor.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let (number, factor) = units.iter().find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)))?;
    let value = number.trim().parse::<f64>().ok()? * factor;
    (0.0..1e12).contains(&value).then(|| value.round() as u64)
}

fn parse_delay_and_rate(text: &str) -> Option<Network> {
    let (delay, rate) = text.split_once(',')?;
    let delay_micros = parse_quantity(delay.trim(), &[("us", 1.0), ("ms", 1e3), ("s", 1e6)])?;
    let rate = rate.trim().trim_end_matches("/s");
    let kilobits_per_second = parse_quantity(rate, &[("kbit", 1.0), ("mbit", 1e3), ("gbit", 1e6)])?;
    (kilobits_per_second > 0).then_some(Network { delay_micros, kilobits_per_second, is_open: false })
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Network, String> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Network::AUTO),
            "lan" => Ok(Network::LAN),
            "wan" => Ok(Network::WAN),
            other => parse_delay_and_rate(other).ok_or_else(|| {
                format!(
                    "`{text}` is no network: write auto, lan, wan, or a one-way delay and a rate such as 20ms,100Mbit"
                )
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_choice_takes_the_measured_link() {
        let measured = Network::of_link(Duration::from_micros(21_300), 11.2e6);
        assert_eq!(measured, Network::WAN);
        assert_eq!(Network::default().to_string().parse::<Network>().unwrap().or_measured(Some(measured)), measured);
        assert_eq!(Network::default().or_measured(None), Network::LAN);
        assert_eq!(Network::LAN.or_measured(Some(measured)), Network::LAN);
    }

    #[test]
    fn profiles_are_read_with_their_units() {
        assert_eq!("20ms,100Mbit".parse(), Ok(Network::WAN));
        assert_eq!("50us, 1Gbit/s".parse(), Ok(Network::LAN));
        assert_eq!(Network::LAN.to_string().parse(), Ok(Network::LAN));
        for bad in ["", "20ms", "20,100", "-1ms,1Mbit", "1ms,0Mbit", "NaNms,1Mbit"] {
            assert!(bad.parse::<Network>().is_err(), "{bad}");
        }
    }
}
