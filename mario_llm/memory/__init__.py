"""Private: records, their store, retrieval, the gate and reflection; knows neither Mario nor the town."""
