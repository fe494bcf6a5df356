"""What every service needs: settings, database, jobs, internal HTTP and errors."""
