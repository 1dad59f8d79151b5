//! Expands a matrix: the product of its axes, less `exclude`, plus `include`.

use serde_json::{Map, Value as Json};

use crate::diagnostic::{quote, unknown};
use crate::expression::{self, Value, property};

const MAX_LEGS: usize = 256;
/// These two bound the work done before the legs can be counted.
const MAX_COMBINATIONS: usize = 4096;
const MAX_ENTRIES: usize = 512;
/// Each leg has its own copy of its values.
const MAX_VALUES_MIB: usize = 1;

type Object = Map<String, Json>;
type Axis<'a> = (&'a String, &'a [Json]);

#[derive(Default)]
pub(crate) struct Leg {
    pub values: Object,
    /// What tells this leg from the others in its default name.
    pub label: Vec<String>,
}

impl Leg {
    /// In a dry run, it stands for all the legs of a matrix that only a real step could give.
    pub fn unknown() -> Self {
        let values = expression::unknown::open(Object::new().into()).as_object().cloned().unwrap_or_default();
        Self { values, label: vec![expression::unknown::value("legs")] }
    }

    fn new(values: Object) -> Self {
        Self { label: values.values().flat_map(leaves).collect(), values }
    }
}

pub(crate) fn expand(matrix: &Json) -> Result<Vec<Leg>, String> {
    let not_a_mapping = || format!("a matrix is a mapping of names to lists, but got {}", quote(&matrix.to_string()));
    let matrix = matrix.as_object().ok_or_else(not_a_mapping)?;
    let (axes, excludes, includes) = (axes(matrix)?, entries(matrix, "exclude")?, entries(matrix, "include")?);
    if axes.len().max(excludes.len()).max(includes.len()) > MAX_ENTRIES {
        return Err(format!("the matrix has more than {MAX_ENTRIES} axes, includes or excludes"));
    }
    let names: Vec<&str> = axes.iter().map(|(name, _)| name.as_str()).collect();
    let axis_of = |key: &str| names.iter().position(|name| name.eq_ignore_ascii_case(key));
    let too_many = || format!("the matrix gives more than {MAX_LEGS} jobs; split it");

    let mut combinations = product(&axes)?;
    for exclude in excludes {
        let wanted = exclude.iter().map(|(key, value)| match axis_of(key) {
            Some(axis) => Ok((axis, value)),
            None => Err(format!("`exclude` names the {}", unknown("axis", key, &names))),
        });
        let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
        combinations.retain(|combination| !has_all(combination, &wanted));
    }
    if combinations.len() > MAX_LEGS {
        return Err(too_many());
    }

    let mut copier = Copier::default();
    let legs = combinations.iter().map(|values| copier.copy(names.iter().copied().zip(values.iter().copied())));
    let mut legs = legs.map(|values| values.map(Leg::new)).collect::<Result<Vec<_>, _>>()?;
    for include in includes {
        let wanted: Vec<_> = include.iter().filter_map(|(key, value)| Some((axis_of(key)?, value))).collect();
        let added: Vec<_> = include.iter().filter(|(key, _)| axis_of(key).is_none()).collect();
        let mut matched = false;
        // The zip ends with the product, so a leg that an include made is never extended.
        for (leg, _) in legs.iter_mut().zip(&combinations).filter(|(_, values)| has_all(values, &wanted)) {
            leg.values.extend(copier.copy(added.iter().map(|&(key, value)| (key.as_str(), value)))?);
            matched = true;
        }
        if !matched {
            legs.push(Leg::new(include.clone()));
        }
    }
    match legs.len() {
        0 => Err("the matrix gives no jobs; to run none, give the job an `if`".into()),
        1..=MAX_LEGS => Ok(legs),
        _ => Err(too_many()),
    }
}

#[derive(Default)]
struct Copier {
    bytes: usize,
}

impl Copier {
    fn copy<'a>(&mut self, entries: impl Iterator<Item = (&'a str, &'a Json)>) -> Result<Object, String> {
        let copy: Object = entries.map(|(key, value)| (key.to_owned(), value.clone())).collect();
        self.bytes += crate::json_size(&copy);
        if self.bytes > MAX_VALUES_MIB << 20 {
            return Err(format!("the matrix's jobs hold more than {MAX_VALUES_MIB} MiB of values between them"));
        }
        Ok(copy)
    }
}

fn axes(matrix: &Object) -> Result<Vec<Axis<'_>>, String> {
    let axes = matrix.iter().filter(|(name, _)| !matches!(name.as_str(), "include" | "exclude"));
    axes.map(|(name, values)| match values {
        Json::Array(values) if !values.is_empty() => Ok((name, values.as_slice())),
        _ => Err(format!("the matrix axis {} must be a list of at least one value", quote(name))),
    })
    .collect()
}

fn entries<'a>(matrix: &'a Object, key: &str) -> Result<Vec<&'a Object>, String> {
    let entries = match matrix.get(key) {
        None | Some(Json::Null) => Some(Vec::new()),
        Some(list) => list.as_array().and_then(|items| items.iter().map(Json::as_object).collect()),
    };
    let entries = entries.filter(|entries: &Vec<&Object>| entries.iter().all(|entry| !entry.is_empty()));
    entries.ok_or_else(|| format!("the matrix's `{key}` must be a list of mappings, none of them empty"))
}

/// The first axis varies slowest.
fn product<'a>(axes: &[Axis<'a>]) -> Result<Vec<Vec<&'a Json>>, String> {
    let total =
        axes.iter().fold(usize::from(!axes.is_empty()), |total, (_, values)| total.saturating_mul(values.len()));
    if total > MAX_COMBINATIONS {
        return Err(format!(
            "the matrix has more than {MAX_COMBINATIONS} combinations, and may give only {MAX_LEGS} jobs; split it"
        ));
    }
    let combination = |number: usize| {
        let mut period = total;
        let pick = |&(_, values): &Axis<'a>| {
            period /= values.len();
            &values[number / period % values.len()]
        };
        axes.iter().map(pick).collect()
    };
    Ok((0..total).map(combination).collect())
}

fn has_all(combination: &[&Json], wanted: &[(usize, &Json)]) -> bool {
    wanted.iter().all(|&(axis, pattern)| fits(combination[axis], pattern))
}

/// Whether each leaf of `pattern` equals the same leaf of `value`, as `==` has it.
fn fits(value: &Json, pattern: &Json) -> bool {
    match pattern {
        Json::Object(fields) => fields.iter().all(|(key, pattern)| {
            fits(value.as_object().and_then(|object| property(object, key)).unwrap_or(&Json::Null), pattern)
        }),
        Json::Array(items) => items.iter().enumerate().all(|(index, pattern)| fits(&value[index], pattern)),
        leaf => Value::from(value).equals(&leaf.into()),
    }
}

fn leaves(value: &Json) -> Vec<String> {
    match value {
        Json::Object(fields) => fields.values().flat_map(leaves).collect(),
        Json::Array(items) => items.iter().flat_map(leaves).collect(),
        leaf => Vec::from_iter(Some(Value::from(leaf).text().into_owned()).filter(|text| !text.is_empty())),
    }
}
