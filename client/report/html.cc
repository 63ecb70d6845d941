#include "client/report/html.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

#include "support/text.h"

namespace tunesmith {

Html Html::Trusted(std::string_view source) {
  Html markup;
  markup.source_ = source;
  return markup;
}

Html& Html::operator+=(const Html& more) {
  source_ += more.source_;
  return *this;
}

std::string Html::Argument(std::string_view text) {
  std::string printable = Printable(text);
  if (!llvm::json::isUTF8(printable)) printable = llvm::json::fixUTF8(printable);
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(printable, stream);
  return escaped;
}

}  // namespace tunesmith
