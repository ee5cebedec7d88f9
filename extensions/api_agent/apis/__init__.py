"""REST and GraphQL: reading an API's schema, and building requests from it."""
