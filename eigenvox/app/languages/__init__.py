"""Language identification, language enrollment and routers, independent of HTTP."""
