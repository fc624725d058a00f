from django.urls import include, path

urlpatterns = [
    path("", include("replication.authentication.urls")),
    path("", include("replication.urls")),
    path("", include("replication.api")),
]

handler400 = "replication.common.http.errors.handle_bad_request"
handler404 = "replication.common.http.errors.handle_not_found"
handler500 = "replication.common.http.errors.handle_server_error"
