//! Drops a deep tree without overflowing the stack.

use std::ops::{Deref, DerefMut};

use orq_catalog::with_deep_stack;

/// A tree that is dropped on a deep stack, since its holder may be on any thread.
pub(super) struct Deep<T: Send>(Option<T>);

impl<T: Send> Deep<T> {
    pub fn new(tree: T) -> Deep<T> {
        Deep(Some(tree))
    }
}

impl<T: Send> Deref for Deep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T: Send> DerefMut for Deep<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only dropping takes it")
    }
}

impl<T: Send> Drop for Deep<T> {
    fn drop(&mut self) {
        with_deep_stack(|| self.0 = None);
    }
}
