# In a wheel the library lies beside the extension, where every OS's loader finds it.
if(SKBUILD)
  install(TARGETS tfenv LIBRARY DESTINATION . RUNTIME DESTINATION . ARCHIVE DESTINATION .)
else()
  install(TARGETS tfenv)
endif()
install(DIRECTORY include/ DESTINATION include)
