//! Compresses the bodies in `messages`, which are most of what is written and kept.
//!
//! Postgres compresses no row under 2 KB, and SQLite none at all.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::DbError;

/// A smaller body gains little, and a larger one would hold up the thread that serves requests.
const SIZES: RangeInclusive<usize> = 512..=1 << 20;
/// No LZ4 block expands by more.
const MAX_RATIO: usize = 255;

/// `None` unless it saves an eighth.
pub fn compress(body: &[u8]) -> Option<Vec<u8>> {
    let block = SIZES.contains(&body.len()).then(|| lz4_flex::block::compress(body));
    block.filter(|it| it.len() <= body.len() - body.len() / 8)
}

/// The body that a row's `body` and `lz4_size` stand for.
pub fn expand(stored: &[u8], lz4_size: Option<i64>) -> Result<Bytes, DbError> {
    let Some(size) = lz4_size else { return Ok(Bytes::copy_from_slice(stored)) };
    let size = usize::try_from(size).ok().filter(|it| it / MAX_RATIO <= stored.len());
    let body = size.and_then(|it| lz4_flex::block::decompress(stored, it).ok());
    let body = body.filter(|it| Some(it.len()) == size).map(Bytes::from);
    body.ok_or_else(|| DbError::unreadable("a body does not expand to its lz4_size"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_each_body_and_shrinks_only_those_that_gain() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [0, 511, 512, 70_000, 1 << 20, (1 << 20) + 1] {
            let noise = Vec::from_iter((0..size).map(|_| random.u8(..)));
            assert_eq!(compress(&noise), None);
            assert_eq!(expand(&noise, None).unwrap(), noise);
            for body in [vec![0; size], noise.iter().take(99).cycle().take(size).copied().collect()]
            {
                let block = compress(&body);
                assert_eq!(block.is_some(), SIZES.contains(&size));
                block.inspect(|it| assert_eq!(expand(it, Some(size as i64)).unwrap(), body));
            }
        }
    }

    #[test]
    fn a_damaged_row_is_an_error() {
        let block = compress(&[7; 1000]).unwrap();
        for size in [-1, 0, 999, 1001, i64::MAX] {
            assert!(expand(&block, Some(size)).is_err(), "{size}");
        }
        assert!(expand(&block[..block.len() - 1], Some(1000)).is_err());
    }
}
