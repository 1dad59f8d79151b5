//! The names of a suite's tests, each with a number that never changes. Nearly all of a run's names are the last
//! run's, so a stored [`Sheet`](crate::Sheet) has only their numbers.

use foldhash::HashMap;

use crate::table::Error;

/// A longer name is likelier to be some output than a test's.
const MAX_NAME_BYTES: usize = 1000;

#[derive(Default)]
pub struct Catalogue {
    text: String,
    ends: Vec<usize>,
    /// How many of the names are stored. The others were adopted for one query.
    stored: usize,
    adopted: HashMap<String, usize>,
}

impl Catalogue {
    /// Every page but the last has this many names.
    pub const PAGE: usize = 2048;

    pub fn read(pages: &[Vec<u8>]) -> Result<Self, Error> {
        let mut catalogue = Self::default();
        for page in pages {
            let plain = crate::sheet::inflate(page)?;
            postcard::from_bytes::<Vec<&str>>(&plain)?.into_iter().for_each(|name| catalogue.push(name));
        }
        catalogue.stored = catalogue.len();
        Ok(catalogue)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Empty for a number that it lacks.
    pub fn name(&self, number: usize) -> &str {
        let start = number.checked_sub(1).and_then(|before| self.ends.get(before)).unwrap_or(&0);
        self.ends.get(number).map_or("", |end| &self.text[*start..*end])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|number| self.name(number))
    }

    /// Each name's number, if it has one.
    pub fn numbers<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Option<usize>> {
        // Names come in the order in which they were added, but for the few that are newer.
        let (mut next, mut index) = (0, None::<HashMap<&str, usize>>);
        let number = |name: &str| {
            let found = match next < self.len() && self.name(next) == name {
                true => next,
                false => *index.get_or_insert_with(|| self.names().zip(0..).collect()).get(name)?,
            };
            next = found + 1;
            Some(found)
        };
        names.map(number).collect()
    }

    pub fn takes(name: &str) -> bool {
        name.len() <= MAX_NAME_BYTES
    }

    /// Adds up to `room` of the names that it lacks. Returns the pages that are new or changed, by their index.
    pub fn add(&mut self, names: &[&str], room: usize) -> Result<Vec<(usize, Vec<u8>)>, Error> {
        let numbers = self.numbers(names.iter().copied());
        let mut new = Vec::from_iter(names.iter().zip(numbers).filter(|(name, it)| it.is_none() && Self::takes(name)));
        new.dedup();
        new.iter().take(room).for_each(|(name, _)| self.push(name));
        let old = std::mem::replace(&mut self.stored, self.ends.len());
        let page = |index: usize| {
            let names = Vec::from_iter((index * Self::PAGE..self.len()).take(Self::PAGE).map(|it| self.name(it)));
            Ok((index, crate::sheet::deflate(&postcard::to_stdvec(&names)?)?))
        };
        (old / Self::PAGE..self.len().div_ceil(Self::PAGE)).filter(|_| old < self.len()).map(page).collect()
    }

    /// The numbers of names that a sheet carries itself, so that a query can treat all alike.
    pub(crate) fn adopt(&mut self, names: &[String]) -> Vec<usize> {
        let unseen = Vec::from_iter(names.iter().filter(|name| !self.adopted.contains_key(*name)));
        for (name, known) in unseen.iter().zip(self.numbers(unseen.iter().map(|name| name.as_str()))) {
            if !self.adopted.contains_key(*name) {
                self.adopted.insert((*name).clone(), known.unwrap_or(self.len()));
                known.is_none().then(|| self.push(name));
            }
        }
        names.iter().map(|name| self.adopted[name]).collect()
    }

    fn push(&mut self, name: &str) {
        self.text.push_str(name);
        self.ends.push(self.text.len());
    }
}
