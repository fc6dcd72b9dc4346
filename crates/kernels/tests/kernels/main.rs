//! Kernels against plain models.
