"""Record what the tests do: their steps, threads, files and use of resources."""
