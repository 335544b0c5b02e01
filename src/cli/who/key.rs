//! Takes a generated key apart.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::clock::Millis;

const TWITTER_EPOCH: Millis = 1_288_834_974_657;
const CLASSIC: &str = "T41,M10,S12";
const UNSIGNED: &str = "T42,M10,S12";

/// Each library's name, fields from the highest bits down, default epoch and tick.
const LIBRARIES: [(&str, &str, Option<Millis>, Millis); 16] = [
    ("cosid", CLASSIC, Some(1_577_203_200_000), 1),
    ("twitter", CLASSIC, Some(TWITTER_EPOCH), 1),
    ("mybatis-plus", CLASSIC, Some(TWITTER_EPOCH), 1),
    ("hutool", CLASSIC, Some(TWITTER_EPOCH), 1),
    ("bwmarrin", CLASSIC, Some(TWITTER_EPOCH), 1),
    ("snowflake-id", CLASSIC, Some(0), 1),
    ("flake-idgen", UNSIGNED, Some(0), 1),
    ("sapphire", UNSIGNED, None, 1),
    ("discord", UNSIGNED, Some(1_420_070_400_000), 1),
    ("tsid", UNSIGNED, Some(1_577_836_800_000), 1),
    ("sonyflake", "T39,S8,M16", Some(1_409_529_600_000), 10),
    ("yitter", "T51,M6,S6", Some(1_582_136_402_000), 1),
    ("seata", "M10,T41,S12", Some(1_588_435_200_000), 1),
    ("cap", "M10,T41,S12", Some(TWITTER_EPOCH), 1),
    ("godruoyi", CLASSIC, Some(1_565_251_688_000), 1),
    ("baidu", "T28,M22,S13", Some(1_463_673_600_000), 1000),
];

/// How a generator builds its keys.
#[derive(Clone, Debug)]
pub struct KeyLayout {
    pub name: String,
    /// A letter and a width, from the highest bits down.
    fields: Vec<(char, u32)>,
    epoch: Option<Millis>,
    tick: Millis,
}

/// What a key says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decoded {
    pub id: u32,
    pub at: Millis,
}

impl KeyLayout {
    /// The layouts of all known libraries.
    pub fn known() -> impl Iterator<Item = Self> {
        LIBRARIES.iter().filter_map(|&(name, text, epoch, tick)| {
            Some(Self { name: name.into(), fields: fields(text)?, epoch, tick })
        })
    }

    /// The same layout with another epoch or tick.
    pub fn with(self, epoch: Option<Millis>, tick: Option<Millis>) -> Self {
        Self { epoch: epoch.or(self.epoch), tick: tick.unwrap_or(self.tick), ..self }
    }

    /// Whether the time is the generator's start plus a count, and not when the key was made.
    pub fn counts_from_start(&self) -> bool {
        self.fields.first().is_some_and(|(letter, _)| *letter == 'M')
    }

    pub fn decode(&self, key: u64) -> Result<Decoded> {
        let epoch =
            self.epoch.with_context(|| format!("layout {} has no default epoch; pass --epoch", self.name))?;
        let (mut rest, mut id, mut ticks) = (key, 0, 0);
        for &(letter, width) in self.fields.iter().rev() {
            let value = rest & ((1 << width) - 1);
            rest >>= width;
            match letter {
                'M' => id = value as u32,
                'T' => ticks = value as Millis,
                _ => {}
            }
        }
        ensure!(rest == 0, "key {key} has more bits than layout {}", self.name);
        Ok(Decoded { id, at: ticks.saturating_mul(self.tick).saturating_add(epoch) })
    }
}

impl FromStr for KeyLayout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let custom =
            || Some(Self { fields: fields(&name)?, name: name.to_uppercase(), epoch: None, tick: 1 });
        Self::known().find(|known| known.name == name).or_else(custom).ok_or_else(|| {
            format!(
                "name one of {}; or list up to 64 bits from the highest down, such as {CLASSIC}, with one T for \
                 the time, one M for the machine id and S for anything else",
                LIBRARIES.map(|(name, ..)| name).join(", ")
            )
        })
    }
}

fn fields(text: &str) -> Option<Vec<(char, u32)>> {
    let field = |part: &str| {
        let letter = part.chars().next()?.to_ascii_uppercase();
        let width: u32 = part.get(1..)?.parse().ok()?;
        matches!((letter, width), ('T' | 'S', 1..=63) | ('M', 1..=31)).then_some((letter, width))
    };
    let fields: Vec<_> =
        text.split([',', ' ']).filter(|part| !part.is_empty()).map(field).collect::<Option<_>>()?;
    let has_one = |wanted| fields.iter().filter(|(letter, _)| *letter == wanted).count() == 1;
    (has_one('T') && has_one('M') && fields.iter().map(|(_, width)| width).sum::<u32>() <= 64)
        .then_some(fields)
}

/// Reads a key. Java shows one with the highest bit set as negative.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim().replace([',', '_'], "");
    let key = digits.parse().or_else(|_| digits.parse().map(i64::cast_unsigned));
    key.map_err(|_| "a key is a whole number of up to 64 bits, with all its digits")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The libraries themselves made these keys.
    #[test]
    fn real_keys_give_their_machine_and_time() {
        for (layout, key, id, at) in [
            ("cosid", 929189315549646849, 717, 1798739196329),
            ("MyBatis-Plus", 2138693317417553922, 717, 1798739196529),
            ("bwmarrin", 2138693446765694976, 717, 1798739227368),
            ("snowflake-id", 7544459161299111937, 717, 1798739233326),
            ("flake-idgen", 7544459138247217152, 717, 1798739227830),
            ("tsid", 926531805680291869, 717, 1798739196602),
            ("sonyflake", 652985398749823693, 717, 1798739227360),
            ("yitter", 887205048879941, 45, 1798739197136),
            ("seata", 6459023270819397633, 717, 1798739196608),
        ] {
            assert_eq!(
                layout.parse::<KeyLayout>().unwrap().decode(key).unwrap(),
                Decoded { id, at },
                "{layout}"
            );
        }
        for name in ["sapphire", "t42 m10 s12"] {
            let layout: KeyLayout = name.parse().unwrap();
            assert!(layout.decode(1).unwrap_err().to_string().contains("--epoch"));
            let decoded = KeyLayout { epoch: Some(1577836800000), ..layout }.decode(926531936626462720);
            assert_eq!(decoded.unwrap(), Decoded { id: 717, at: 1798739227822 });
        }
        assert_eq!(KeyLayout::known().count(), LIBRARIES.len());
    }

    #[test]
    fn what_is_no_layout_or_no_key_is_refused() {
        for text in ["", "snow", "T41,S12", "T41,M5,M5,S12", "T43,M10,S12", "T1,M32", "é41,M10", "T0,M1"] {
            assert!(text.parse::<KeyLayout>().is_err(), "{text}");
        }
        assert!("cosid".parse::<KeyLayout>().unwrap().decode(u64::MAX).is_err());
        assert_eq!(parse(" -1"), Ok(u64::MAX));
        assert!(parse("7.54443E+18").is_err());
    }
}
