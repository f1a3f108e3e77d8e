package manager

import "net/http"

func (p *parts) xdsRoutes(*http.ServeMux) {}
