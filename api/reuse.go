package api

// Admits reports whether a host may serve a namespace, whose Tenant has this UID if it has one. A nil LastServed admits all.
func (s *LastServed) Admits(namespace, tenantUID string) bool {
	return s == nil || !s.Mixed && s.IsOf(namespace, tenantUID)
}

// IsOf reports whether it was this namespace, under this Tenant or under none, that the host served.
func (s *LastServed) IsOf(namespace, tenantUID string) bool {
	return s != nil && s.Namespace == namespace && (s.TenantUID == "" || s.TenantUID == tenantUID)
}
