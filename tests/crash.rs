//! SIGKILL at seeded random points, while delegates write. `REMIT_KILLS` sets how many runs are killed.
