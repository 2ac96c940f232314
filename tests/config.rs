//! `config.yaml`, the catalog and project trust, as people write them.
