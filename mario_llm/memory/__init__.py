"""Private: records, retrieval and reflection; knows neither Mario nor the town."""
