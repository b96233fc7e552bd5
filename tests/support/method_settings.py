"""The id of every interpolator, with parameter values that shorten its run time in tests."""

FAST_PARAMETERS = {
    "idw": {},
    "kriging": {},
    "auto": {},
    "takagisugeno": {"FUZZINESS": 1.5},
    "anfis": {"EPOCHS": 3},
    "fuzzygenetic": {"GENERATIONS": 10, "POPULATION": 12},
    "fuzzyneural": {"MEMBERSHIPS": 3, "BOOTSTRAPS": 16},
    "fuzzyrules": {},
}
COVARIATE_METHODS = [name for name in FAST_PARAMETERS if name != "idw"]
