"""Time series forecasting and backtesting."""
