package manager

import "net/http"

func (p *parts) jumpRoutes(*http.ServeMux) {}
