"""How a task arrives: over A2A, and then through RabbitMQ if there is a broker."""
