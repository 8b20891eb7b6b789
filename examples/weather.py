"""A Python function as a tool. Record "What's the weather in Paris?", then run:

bothways reply question.wav --out replies --tools examples/weather.py
"""

import bothways

FORECASTS = {"paris": ("sunny", 21), "london": ("rainy", 14), "tokyo": ("cloudy", 18)}


@bothways.tool
def get_weather(city: str) -> dict:
    """Get the current weather in a city."""
    if city.lower() not in FORECASTS:
        raise LookupError(f"there is no forecast for {city}")
    sky, degrees = FORECASTS[city.lower()]
    return {"city": city, "sky": sky, "degrees": degrees}
