# Puts Caddy in front, which gets and renews a certificate for EIGENVOX_DOMAIN. Use it on top of compose.yaml.
services:
  eigenvox:
    environment:
      EIGENVOX_PUBLIC_URL: https://${EIGENVOX_DOMAIN}  # what Twilio signs

  caddy:
    image: caddy:2
    environment:
      EIGENVOX_DOMAIN: ${EIGENVOX_DOMAIN:?set it in docker/.env to this host's public name}
    ports:
      - 80:80
      - 443:443
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    depends_on: [eigenvox]
    restart: unless-stopped

volumes:
  certificates:
