//! Sort lists: `P,t,-p`.

use std::cmp::Ordering;

use model::Text;

use super::error::TableError;
use super::{Field, Fields, Value};
use crate::Error;

struct Key<R: 'static> {
    field: &'static Field<R>,
    descending: bool,
}

pub struct Order<R: 'static>(Vec<Key<R>>);

impl<R> Order<R> {
    /// Each key is a letter or a field's name. As in Slurm, letters need no commas between them.
    pub fn parse(known: &Fields<R>, text: &Text) -> Result<Self, Error> {
        let invalid = |item: &[u8]| Error::from(TableError::InvalidSort { item: Text::from(item).clipped(80) });
        let mut keys = Vec::new();
        for item in text.0.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            let name = item.strip_prefix(b"-").or(item.strip_prefix(b"+")).unwrap_or(item);
            if let Some(field) = known.named(name) {
                keys.push(Key { field, descending: item.starts_with(b"-") });
                continue;
            }
            let mut descending = false;
            for &byte in item {
                if !matches!(byte, b'+' | b'-' | b'%') {
                    keys.push(Key { field: known.lettered(byte).ok_or_else(|| invalid(item))?, descending });
                }
                descending = byte == b'-' || (descending && byte == b'%');
            }
        }
        Ok(Self(keys))
    }

    /// Whether it sorts by the field of that first name.
    pub fn uses(&self, name: &str) -> bool {
        self.names().any(|used| used == name)
    }

    /// The first names of its fields.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|key| key.field.name())
    }

    pub fn compare(&self, left: &R, right: &R) -> Ordering {
        self.by(left, right, |_, field| field.value(left).cmp(&field.value(right)))
    }

    /// Rows that are equal by every key stay as they were. Each value is worked out once.
    pub fn sort(&self, rows: Vec<R>) -> Vec<R> {
        let column = |key: &Key<R>| -> Vec<Value<'_>> {
            rows.iter().filter(|_| key.field.compare.is_none()).map(|row| key.field.value(row)).collect()
        };
        let values: Vec<_> = self.0.iter().map(column).collect();
        let mut indices: Vec<usize> = (0..rows.len()).collect();
        indices.sort_by(|&left, &right| {
            self.by(&rows[left], &rows[right], |key, _| values[key][left].cmp(&values[key][right]))
        });
        let mut rows: Vec<Option<R>> = rows.into_iter().map(Some).collect();
        indices.into_iter().filter_map(|index| rows[index].take()).collect()
    }

    fn by(&self, left: &R, right: &R, values: impl Fn(usize, &Field<R>) -> Ordering) -> Ordering {
        let mut orderings = self.0.iter().enumerate().map(|(index, key)| {
            let ordering = key.field.compare.map_or_else(|| values(index, key.field), |compare| compare(left, right));
            if key.descending { ordering.reverse() } else { ordering }
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::fields::testing::{FRUIT, Fruit};
    use super::*;

    fn basket() -> Vec<Fruit> {
        vec![Fruit(9, "fig".into()), Fruit(10, "fig".into()), Fruit(2, "apple".into())]
    }

    #[test]
    fn later_keys_settle_ties_and_numbers_sort_as_numbers() {
        for text in ["j,-i", "j-i", "+name,-Id", "%j,-%i"] {
            let sorted = Order::parse(&FRUIT, &text.into()).unwrap().sort(basket());
            assert_eq!(sorted.iter().map(|fruit| fruit.0).collect::<Vec<_>>(), [2, 10, 9], "{text}");
        }
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_list_is_refused_or_sorts_by_its_own_comparison(text in "(i|j|q|-|\\+|,|%|Id|é){0,6}") {
            match Order::parse(&FRUIT, &text.as_str().into()) {
                Ok(order) => prop_assert!(order.sort(basket()).is_sorted_by(|a, b| order.compare(a, b).is_le())),
                Err(error) => prop_assert!(error.to_string().starts_with("Invalid sort specification: ")),
            }
        }
    }
}
