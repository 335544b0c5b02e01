//! ACLs in the syntax of ZooKeeper's shell.

use zookeeper_client::{Acl, AuthId, Permission};

/// Every new znode carries the ACL, so a long one crowds transactions.
const LONGEST: usize = 2048;
/// SHA-1 in Base64, the shortest hash that a server uses.
const HASH_LENGTH: usize = 28;

/// Parses `scheme:id:perms,…`. Errors give an entry's position, as its text may hold a password's hash.
pub(super) fn parse(text: &str) -> Result<Vec<Acl>, String> {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let entries = split(text);
    if entries.is_empty() {
        return Err("it has no entry: write scheme:id:perms, such as auth::cdrwa".into());
    }
    let parse = |(index, text): (usize, &String)| {
        entry(text.trim()).map_err(|problem| format!("entry {} {problem}", index + 1))
    };
    entries.iter().enumerate().map(parse).collect()
}

/// Splits at commas, except those inside a distinguished name such as `x509:CN=a,O=b:r`.
fn split(text: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for piece in text.split([',', '\n']).filter(|piece| !piece.trim().is_empty()) {
        match entries.last_mut() {
            Some(open) if open.contains('=') && open.matches(':').count() == 1 => {
                open.push(',');
                open.push_str(piece.trim_start());
            }
            _ => entries.push(piece.to_owned()),
        }
    }
    entries
}

fn entry(text: &str) -> Result<Acl, &'static str> {
    const SHAPE: &str = "is not scheme:id:perms";
    let (scheme, rest) = text.split_once(':').ok_or(SHAPE)?;
    let (id, letters) = rest.rsplit_once(':').ok_or(SHAPE)?;
    let (scheme, id) = (scheme.trim().to_lowercase(), id.trim());
    let permission = letters
        .trim()
        .chars()
        .map(permission)
        .reduce(|a, b| Some(a? | b?))
        .flatten()
        .ok_or("needs permissions from the letters cdrwa")?;
    match scheme.as_str() {
        "" => Err(SHAPE),
        "world" if id != "anyone" => Err("must be world:anyone:perms"),
        "digest" if id.split_once(':').is_none_or(|(_, hash)| hash.len() < HASH_LENGTH) => {
            Err("must be digest:user:hash:perms, with the Base64 hash and not the password")
        }
        _ => Ok(Acl::new(permission, AuthId::new(&scheme, id))),
    }
}

fn permission(letter: char) -> Option<Permission> {
    match letter.to_ascii_lowercase() {
        'c' => Some(Permission::CREATE),
        'd' => Some(Permission::DELETE),
        'r' => Some(Permission::READ),
        'w' => Some(Permission::WRITE),
        'a' => Some(Permission::ADMIN),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_hold_colons_and_commas() {
        let hash = "app:2jmj7l5rSw0yVb/vlWAYkK/YBwk=";
        let text = format!("auth::CDRWA, x509:CN=app, O=shop:rw,digest:{hash}:r,\nWorld:anyone:r,");
        let expected = [
            Acl::new(Permission::ALL, AuthId::authed()),
            Acl::new(Permission::READ | Permission::WRITE, AuthId::new("x509", "CN=app,O=shop")),
            Acl::new(Permission::READ, AuthId::new("digest", hash)),
            Acl::new(Permission::READ, AuthId::anyone()),
        ];
        assert_eq!(parse(&text).unwrap(), expected);
    }

    #[test]
    fn malformed_entries_are_named_by_position_only() {
        for (text, cause) in [
            (" ", "no entry"),
            ("auth::r,world:anyone", "entry 2 is not scheme:id:perms"),
            ("sasl:app:", "cdrwa"),
            ("sasl:app:rx", "cdrwa"),
            ("world:all:r", "world:anyone"),
            ("digest:app:hunter2:r", "not the password"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
