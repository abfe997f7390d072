# A small shop, to try `drainproof rehearse examples/shop.nomad.hcl` on. Its images do not have to exist.

job "shop" {
  group "web" {
    count          = 3
    shutdown_delay = "10s"

    network {
      port "http" {}
    }

    service {
      port = "http"
    }

    task "web" {
      driver = "docker"
      config { image = "shop/web" }
    }
  }

  group "proxy" {
    count = 3

    network {
      port "https" { static = 443 }
    }

    task "proxy" {
      driver = "docker"
      config { image = "shop/proxy" }
    }
  }

  group "cache" {
    ephemeral_disk { sticky = true }

    task "cache" {
      driver = "docker"
      config { image = "shop/cache" }
    }
  }
}
