//! The objects that JavaScript refers to by id.

/// A map from ids to values. It has few entries, and a `BTreeMap` adds kilobytes of code for each value type.
pub struct Registry<T>(Vec<(u32, T)>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds `value` under `id`, which must not be in use.
    pub fn insert(&mut self, id: u32, value: T) {
        self.0.push((id, value));
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        let index = self.find_index(id)?;
        Some(&mut self.0[index].1)
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        let index = self.find_index(id)?;
        Some(self.0.swap_remove(index).1)
    }

    fn find_index(&self, id: u32) -> Option<usize> {
        self.0.iter().position(|(other_id, _)| *other_id == id)
    }
}
