"""What every layer uses: validation, threads, memory, progress and the sharing protocol."""
