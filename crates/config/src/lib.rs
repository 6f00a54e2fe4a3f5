//! One typed schema for every setting.
