"""A recognizer behind OpenAI's transcription API, over HTTP and a WebSocket."""
