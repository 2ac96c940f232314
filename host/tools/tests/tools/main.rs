//! The file tools and undo, driven through the door.
