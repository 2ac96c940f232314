//! Listing the files under a folder, through handles.
