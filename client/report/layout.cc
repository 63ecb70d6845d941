#include "client/report/layout.h"

namespace tunesmith {

std::string_view ReportStyle();  // Embedded by the build.

Html Document(const std::string& title, const Html& more_head, const Html& body) {
  return Html(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{}<title>{}</title>
<style>{}</style></head>
<body>{}</body></html>
)",
              more_head, title, Html::Trusted(ReportStyle()), body);
}

Html Figure(const std::string& value, const std::string& meaning) {
  return Html("<li><b>{}</b>{}</li>", value, meaning);
}

Html Section(std::string_view heading, const Html& content, const std::string& note) {
  return Html("<section><h2>{}</h2>\n{}\n<p class=\"note\">{}</p></section>\n", heading, content,
              note);
}

}  // namespace tunesmith
