description: Start from noise, and clear it cell by cell. Needs no other model.
source: Shi et al. 2022, Decision-based Black-box Attack via Patch-wise Adversarial Removal
search: removal
